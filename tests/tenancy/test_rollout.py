from tests.deployment import eventually


def test_a_rollout_is_stable_widens_and_rolls_back_at_every_worker(service, api):
    one, other = (api.at(worker) for worker in service.workers)
    api.put("/v1/policies/new", {"budget": 1234})
    users = [f"user-{number}" for number in range(60)]

    def moved(at, prefix):
        return {user for user in users if at.context(prefix + user, user=user, input="Hi")["budget"] == 1234}

    def roll(percent):
        one.put("/v1/policies/default/rollout", {"to": "new", "percent": percent})
        eventually(lambda: other.get("/v1/policies/default/rollout")["percent"] == percent)

    roll(20)
    few = moved(one, "a")
    assert 4 < len(few) < 22
    assert moved(other, "b") == few  # The user decides, not the conversation or the worker.
    roll(60)
    assert few < (more := moved(other, "a")) and 25 < len(more) < 47
    roll(100)
    assert moved(one, "a") == set(users)
    other.delete("/v1/policies/default/rollout")
    assert moved(one, "a") == set()
