import pytest

from ctxstream.core.summaries.faithfulness import Source


@pytest.mark.parametrize(
    ("source", "claim"),
    [
        ("It is $1,200.00", "It is 1200 dollars."),
        ("It is 386.50", "It is 386.5."),
        ("It is 1.234,50 €", "It is €1,234.50."),
        ("a budget of 5k", "The budget is 5,000."),
        ("two hundred and five dollars", "$205"),
        ("25 guests", "Twenty-five guests."),
        ("at 5 pm", "At 17:00."),
        ("at 17:30", "At 5:30 pm."),
        ("at seven thirty", "At 7:30."),
        ("on March third, 2027", "On 2027-03-03."),
        ("on 5.3.2027", "On 5 March 2027."),
        ("call 415-555-0134", "Call 4155550134."),
        ("call 4155550134", "Call (415) 555-0134."),
        ("tea or coffee", "Two options: (1) tea, (2) coffee."),
        ("三百五十元", "350元"),
        ("预算1.5万", "预算15000元"),
        ("预算三千五", "预算3500元"),
        ("１２３号", "123号"),
        ("下午三点", "15:00"),
        ("房间是12，300元", "300元"),
        ("别忘了", "千万别忘，十分重要，万一下雨"),
    ],
)
def test_another_spelling_is_not_invented(source, claim):
    assert Source([source]).supports(claim)


@pytest.mark.parametrize(
    ("source", "claim"),
    [
        ("It is 386.5", "It is about 400."),
        ("It is 386.5", "It is 386."),
        ("It is 386.5", "It is about four hundred."),
        ("order 48213", "Order 48231."),
        ("It is 1,200", "It is 200."),
        ("5 apples", "17 apples"),
        ("call 415-555-0134", "Call 415-555-0143."),
        ("退款386.5元", "退款约四百元"),
        ("退款386.5元", "退款约400元"),
    ],
)
def test_invented_numbers_are_noticed(source, claim):
    assert not Source([source]).supports(claim)


def test_only_the_sentence_goes_and_list_numbers_stay():
    text = "Goal:\n1. A refund. It is about 400. It goes to Mr. Li by 5 p.m. today.\n2) Be quick."
    text += "\nOpen questions:\n- Is it 9?"
    kept = Source(["386.5 by 5 pm"]).supported_part(text)
    assert kept == "Goal:\n1. A refund. It goes to Mr. Li by 5 p.m. today.\n2) Be quick."


def test_headings_alone_are_nothing():
    assert Source(["hello"]).supported_part("## Goal\n- Pay 400.\n**Confirmed facts:**\n- 共400元。") == ""
