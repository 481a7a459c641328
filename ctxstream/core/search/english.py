"""Word lists that the stemmer does not provide."""

_STOP_WORDS = """
a about above after again against ago all also am an and any anything are aren as at be because been before being below
between both but by can cannot could couldn d did didn do does doesn doing don done down during each else etc ever for
from further had hadn has hasn have haven having he her here hers herself him himself his how i if in into is isn it its
itself just ll m many me might more most much must my myself no nor not now of off on once only or other our ours
ourselves out over own re s same shall she should shouldn so some something such t than that the their theirs them
themselves then there these they this those through to too u under until up ur us ve very was wasn we were weren what
whats when where whether which while who whom whose why will with would wouldn you your yours yourself yourselves
really please pls hey hi hello oh ok okay yeah yes yep wow thanks thank im ive dont
"""

# A question uses the base form ("did I buy") where its answer uses the past ("I bought").
_IRREGULAR_FORMS = """
become:became begin:began,begun bite:bitten blow:blew,blown break:broke,broken bring:brought build:built burn:burnt
buy:bought catch:caught choose:chose,chosen come:came deal:dealt die:dying dig:dug draw:drew,drawn dream:dreamt
drink:drank,drunk drive:drove,driven eat:ate,eaten fall:fell,fallen feed:fed feel:felt fight:fought find:found
fly:flew,flown forget:forgot,forgotten freeze:froze,frozen get:got,gotten give:gave,given go:went,gone,goes
grow:grew,grown hang:hung hear:heard hide:hid,hidden hold:held keep:kept know:knew,known lead:led learn:learnt
leave:left lend:lent lose:lost make:made mean:meant meet:met pay:paid ride:rode,ridden run:ran say:said see:saw,seen
seek:sought sell:sold send:sent shoot:shot show:shown sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent
stand:stood steal:stole,stolen stick:stuck swim:swam,swum take:took,taken teach:taught tear:tore,torn tell:told
think:thought throw:threw,thrown understand:understood wake:woke,woken wear:wore,worn win:won write:wrote,written
child:children,kid,kids man:men woman:women person:people foot:feet tooth:teeth mouse:mice wife:wives knife:knives
mother:mom,moms,mum,mommy father:dad,dads,daddy grandmother:grandma,granny grandfather:grandpa
favorite:favourite,fav,fave
photo:picture,pictures,pic,pics,photograph,photographs movie:film,films color:colour,colours
birthday:bday
"""

STOP_WORDS = frozenset(_STOP_WORDS.split())
BASE_FORMS = {
    form: base
    for base, _, forms in (group.partition(":") for group in _IRREGULAR_FORMS.split())
    for form in forms.split(",")
}
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
