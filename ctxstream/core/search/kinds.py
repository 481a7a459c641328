"""Everyday kinds of thing. A question names the kind ("which sport?") where its answer names a member ("tennis")."""

from ctxstream.core.search.terms import tag, terms

# Words for the kind, a colon, then its members.
_KINDS = """
sport exercise workout athletic fitness: running jogging swimming cycling biking yoga pilates gym weights lifting
  boxing kickboxing karate judo taekwondo tennis golf soccer football basketball baseball hockey volleyball
  rugby cricket badminton skiing snowboarding skating surfing climbing rowing marathon hiking dancing
hobby activity pastime interests leisure recreation relax unwind: painting drawing pottery knitting sewing crafts
  gardening cooking baking reading writing photography gaming chess fishing camping hiking biking swimming running
  surfing kayaking skiing climbing dancing singing yoga meditation volunteering museum concert picnic
pet animal: dog puppy pup cat kitten hamster rabbit bunny parrot bird fish turtle snake lizard horse pony
family relative: mother father parent sister brother sibling son daughter child wife husband aunt uncle cousin niece
  nephew grandmother grandfather
child: son daughter baby toddler youngest oldest
relationship married marital partner spouse: wife husband girlfriend boyfriend fiance wedding dating
  divorce breakup single
instrument music musical: guitar piano violin cello drums flute clarinet saxophone trumpet ukulele bass
music band artist musician singer song: concert album jazz rock pop classical rap playlist gig festival
food meal dish eat cuisine recipe snack dessert: pizza pasta salad soup sandwich burger sushi chicken beef steak salmon
  rice noodles curry tacos cake pie cookies chocolate bread cheese fruit vegetables dinner lunch breakfast
drink beverage: coffee tea beer wine juice soda cocktail whiskey latte smoothie
job career profession occupation employer: work hired boss office company promotion interview engineer teacher nurse
  doctor lawyer manager developer designer business internship
education degree study: school college university graduate major course class bachelor master phd diploma exam
health medical illness injury sick: doctor hospital surgery pain hurt injured diagnosed flu fever cough allergy therapy
  medication dentist clinic
vehicle transport: car truck van bike motorcycle scooter bus train flight taxi
travel trip vacation holiday visit: trip vacation visited flew flight tour abroad hotel
book author literature: novel read series chapter fiction
movie tv: watch episode series season cinema documentary netflix
event: party festival concert conference workshop parade wedding ceremony fundraiser competition tournament race meetup
clothes clothing wear outfit: shirt dress jacket coat jeans pants shoes boots sneakers hat scarf sweater suit
device gadget electronics appliance: phone laptop computer tablet camera headphones console watch printer oven blender
color: red orange yellow green blue purple pink brown black white gray grey
buy purchase: bought ordered got
"""

_GROUPS = [line.split(":") for line in _KINDS.replace("\n  ", " ").strip().splitlines()]
_NAMED: dict[int, list[int]] = {}
_MEMBER_OF: dict[int, list[int]] = {}
for _names, _members in _GROUPS:
    for _table, _words in ((_NAMED, _names), (_MEMBER_OF, f"{_names} {_members}")):
        for _term in set(terms(_words)):
            _table.setdefault(_term, []).append(tag(_names))


def kinds_named(found: list[int]) -> set[int]:
    return {kind for term in _NAMED.keys() & found for kind in _NAMED[term]}


def kinds_mentioned(found: list[int]) -> set[int]:
    return {kind for term in _MEMBER_OF.keys() & found for kind in _MEMBER_OF[term]}
