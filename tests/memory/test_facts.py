from tests.deployment import eventually
from tests.memory.chats import assistant, text_of, user

FACTS = "/v1/users/ana/facts"


def prompt(api, text="Hello", conversation="fresh", who="ana"):
    return text_of(api.context(conversation, input=text, user=who))


def test_a_correction_supersedes_and_history_keeps_both(api):
    api.post(FACTS, {"key": "City", "value": "Porto"})
    old = api.context("fresh", input="Hello", user="ana")
    api.post(FACTS, {"key": "city", "value": "Ghent\0"})
    assert "Porto" in text_of(old)
    eventually(lambda: "Ghent" in prompt(api))
    assert "Porto" not in prompt(api)
    assert [fact["value"] for fact in api.get(FACTS)["facts"]] == ["Ghent\0"]
    history = api.get(FACTS + "?history=true")["facts"]
    assert [(fact["value"], fact["superseded"]) for fact in history] == [("Porto", True), ("Ghent\0", False)]
    assert api.get(f"/v1/contexts/{old['id']}") == old


def test_deleting_a_key_removes_its_history(api):
    for value in ("Porto", "Ghent"):
        api.post(FACTS, {"key": "city", "value": value})
    assert "Ghent" in prompt(api)
    api.delete(FACTS + "/city")
    eventually(lambda: "Ghent" not in prompt(api))
    assert api.get(FACTS + "?history=true") == {"facts": []}
    assert api.request("DELETE", FACTS + "/city").status == 404


def test_a_stated_fact_outlives_its_conversation_but_not_its_message(api):
    said = api.append("first", user("I live in Porto.", id="home"), user="ana", context={})["context"]
    assert text_of(said).count("Porto") == 1
    eventually(lambda: "Porto" in prompt(api))
    [fact] = api.get(FACTS)["facts"]
    assert (fact["conversation"], fact["seq"], fact["origin"]) == ("first", 1, "rule")
    api.delete("/v1/conversations/first/messages/home")
    eventually(lambda: "Porto" not in prompt(api))


def test_the_old_value_is_gone_from_the_very_context_that_corrects_it(api):
    api.post(FACTS, {"key": "city", "value": "Porto"})
    assert "Porto" in prompt(api, conversation="c")
    assert "Porto" not in prompt(api, "I moved to Lille.", conversation="c")
    turn = (user("I moved to Ghent."), assistant("Noted."), user("Where do I live?"))
    assert "Porto" not in text_of(api.append("c", *turn, user="ana", context={})["context"])


def test_beyond_the_core_only_relevant_facts_are_shown(api):
    for number in range(20):
        api.post(FACTS, {"key": f"setting {number}", "value": f"option{number}"})
    api.post(FACTS, {"key": "bicycle", "value": "a red Brompton"})
    api.post(FACTS, {"key": "name", "value": "Anabela"})
    assert "Anabela" in prompt(api) and "Brompton" not in prompt(api)
    about_it = prompt(api, "Which tyres fit my bicycle?")
    assert "Brompton" in about_it and "option19" not in about_it


def test_facts_reach_no_other_user_or_tenant(api, service):
    api.post(FACTS, {"key": "city", "value": "Porto"})
    assert "Porto" in prompt(api)
    assert "Porto" not in prompt(api, conversation="other", who="ben")
    assert "Porto" not in prompt(service.new_tenant())
