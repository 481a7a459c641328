from prometheus_client.parser import text_string_to_metric_families


def scrape(*apis):
    """The samples of each API's /metrics."""
    samples = []
    for api in apis:
        response = api.request("GET", "/metrics")
        assert response.status == 200
        samples += [
            each for family in text_string_to_metric_families(response.data.decode()) for each in family.samples
        ]
    return samples


def scrape_workers(deployment):
    return scrape(*(deployment.admin.at(worker) for worker in deployment.workers))


def total(samples, name, **labels):
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())
