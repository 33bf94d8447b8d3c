"""The built-in grammar's words, by meaning. Within a list, earlier words are commoner."""


def _by_kind(**lists: str) -> dict[str, list[str]]:
    return {kind: words.split() for kind, words in lists.items()}


NOUNS = _by_kind(
    person="""man woman child farmer teacher doctor sailor soldier neighbour baker merchant student
        painter priest nurse miner tailor lawyer poet clerk butcher gardener shepherd carpenter
        traveller librarian blacksmith innkeeper chemist plumber juggler peddler cobbler weaver
        astronomer beekeeper locksmith botanist grocer janitor surveyor violinist smuggler
        archivist cartographer courier florist hermit miller novelist potter sculptor steward
        tenant watchmaker apprentice bookseller chaplain drummer""",
    animal="""dog horse cat goat fox wolf rabbit donkey mouse pony lamb bear squirrel badger otter
        weasel hedgehog ferret mule piglet kitten puppy tortoise lizard toad beaver camel llama
        hamster gazelle jackal lynx marmot raccoon spaniel terrier""",
    bird="""bird crow owl goose duck sparrow pigeon hawk swan gull heron magpie pheasant parrot
        starling finch wren pelican partridge puffin""",
    food="""apple cake egg potato pie loaf onion carrot biscuit sausage pear peach plum tomato
        pancake dumpling turnip walnut muffin omelette pudding radish cucumber apricot pretzel
        parsnip chestnut lemon pumpkin waffle mushroom noodle""",
    tool="""knife hammer rope needle ladder spade axe brush shovel chisel rake wrench scythe trowel
        mallet lantern broom sickle crowbar spanner pitchfork hatchet skewer ladle thimble""",
    garment="""coat hat shirt dress boot glove scarf jacket apron cloak sock bonnet waistcoat shawl
        slipper mitten cardigan sandal tunic raincoat petticoat blouse nightgown""",
    text="""letter book story report poem note map message essay diary contract pamphlet sermon
        recipe telegram postcard manuscript invoice ledger sonnet almanac brochure fable
        memoir riddle parable receipt""",
    vehicle="""car boat cart wagon truck bicycle carriage tractor barge canoe sledge ferry van
        tram dinghy trawler scooter wheelbarrow rickshaw gondola""",
    building="""house church school barn tower cottage mill castle inn chapel shed warehouse
        lighthouse bakery stable cabin granary tavern brewery greenhouse monastery bungalow
        windmill observatory foundry""",
    place="""field garden village forest valley market meadow harbour orchard courtyard marsh
        vineyard pasture quarry canyon hamlet ravine thicket lagoon paddock glade""",
    plant="""tree flower rose bush vine oak hedge tulip fern willow shrub daisy orchid poppy
        sapling seedling daffodil geranium thistle sunflower marigold""",
    furniture="""table chair bed desk bench shelf stool cupboard wardrobe sofa cradle bookcase
        dresser armchair hammock sideboard cot footstool""",
    container="""box bag basket bottle barrel jar bucket crate sack kettle suitcase jug flask
        casket satchel hamper teapot cauldron urn knapsack pouch""",
    music="""song tune hymn melody ballad waltz anthem lullaby sonata carol jig serenade""",
    idea="""plan idea question problem rule theory promise offer warning proposal rumour excuse
        verdict complaint forecast objection hunch paradox loophole""",
)
IRREGULAR_PLURALS = {
    "man": "men",
    "woman": "women",
    "child": "children",
    "mouse": "mice",
    "goose": "geese",
    "wolf": "wolves",
    "loaf": "loaves",
    "knife": "knives",
    "scarf": "scarves",
    "shelf": "shelves",
    "potato": "potatoes",
    "tomato": "tomatoes",
}

ADJECTIVES = _by_kind(
    person="""old young tired clever kind poor proud honest nervous patient cheerful stubborn
        grumpy bashful talkative absentminded thrifty boastful sleepless haughty""",
    animal="small hungry wild brown tame lame shaggy playful timid frisky scrawny skittish",
    bird="black white little grey noisy restless speckled fledgling watchful",
    food="fresh sweet warm ripe stale sour salty juicy crunchy mouldy tasteless buttery",
    tool="heavy sharp rusty blunt sturdy handy crooked clumsy unwieldy",
    garment="new red blue green clean woollen ragged faded shabby frayed threadbare crumpled",
    text="long short strange secret dull witty unsigned illegible tedious wordy",
    vehicle="fast slow empty battered muddy rickety creaky overloaded",
    building="large tall ancient ruined gloomy draughty spacious thatched whitewashed",
    place="quiet distant wide narrow sunny misty windswept secluded foggy",
    plant="wet slender thorny fragrant leafy withered stunted dewy",
    furniture="wooden low round dusty antique wobbly varnished lopsided",
    container="big full broken dented leaky bulky sealed lidless",
    music="sad gentle lively solemn mournful jaunty plaintive",
    idea="good simple bold foolish vague sensible absurd flimsy outlandish",
)

# What a person does to each kind of thing.
TRANSITIVE = _by_kind(
    person="""see meet help call visit thank follow greet trust warn praise blame invite hire
        scold tease comfort pester flatter interrupt outwit befriend chide""",
    animal="feed chase train stroke rescue groom tether pamper frighten muzzle cuddle",
    bird="watch hear spot startle photograph sketch shoo",
    food="eat cook buy taste bake slice serve boil peel chew roast devour nibble gobble mash grate",
    tool="use hold borrow drop sharpen grab wield brandish misplace",
    garment="wear wash fold mend sew iron dye knit darn starch embroider",
    text="write find sign copy print translate publish revise skim dictate annotate scribble",
    vehicle="drive repair steer rent push park tow overturn unload commandeer",
    building="build own enter paint design guard inspect demolish renovate refurbish ransack",
    place="leave reach cross explore survey roam patrol traverse",
    plant="grow plant water pick prune trim uproot trample transplant",
    furniture="move lift polish drag dust carve assemble upholster dismantle",
    container="open carry fill close pack empty hide rinse unlock unpack",
    music="sing play hum compose whistle rehearse memorise croon",
    idea="like accept explain discuss reject ignore consider doubt ponder refute endorse belittle",
)
# What an animal does to each kind of thing.
ANIMAL_TRANSITIVE = _by_kind(
    food="steal swallow sniff gnaw munch",
    person="bite lick nuzzle dodge",
    bird="catch hunt stalk",
)
INTRANSITIVE = _by_kind(
    person="""work smile wait laugh sleep arrive speak pray cough hesitate shrug yawn grumble
        giggle snore fidget stammer dawdle chuckle sulk mumble""",
    animal="run jump growl wander howl limp graze snarl scamper whimper prowl burrow",
    bird="fly nest perch hover chirp squawk flutter swoop",
    vehicle="stop turn rattle stall swerve lurch skid",
    building="stand burn collapse crumble creak",
    plant="bloom sway wilt droop sprout",
)
REPORTING = "say think know believe notice admit insist suspect recall pretend surmise".split()
IRREGULAR_PASTS = dict(
    pair.split(":")
    for pair in """see:saw meet:met feed:fed hear:heard eat:ate buy:bought hold:held wear:wore
        write:wrote find:found drive:drove build:built leave:left grow:grew hide:hid sing:sang
        steal:stole bite:bit catch:caught sleep:slept speak:spoke run:ran fly:flew stand:stood
        say:said think:thought know:knew sell:sold lose:lost break:broke forget:forgot tear:tore
        send:sent keep:kept throw:threw spot:spotted drop:dropped grab:grabbed skim:skimmed
        trim:trimmed drag:dragged hum:hummed shrug:shrugged stop:stopped skid:skidded
        admit:admitted knit:knitted patrol:patrolled outwit:outwitted""".split()
)

# Two things done to one object, in the only sensible order: kind, first, coordinator, second.
SEQUELS = [
    tuple(line.split())
    for line in """
        food bake and eat; food peel and slice; food buy and cook;
        food cook and serve; food taste but dislike; food order but refuse;
        garment wash and fold; garment tear and mend; garment sew and wear;
        garment buy but return; text write and send; text receive and answer;
        text revise and publish; text sign but regret; text lose but recover;
        text study but forget; vehicle repair and sell; vehicle rent and drive;
        vehicle borrow but crash; building design and build; building unlock and enter;
        building inherit but sell; plant plant and water; plant water but lose;
        container fill and close; container open and empty; container drop but catch;
        tool sharpen and use; tool borrow but break; animal catch and tame;
        animal chase but miss; music compose and sing; music rehearse but forget;
        idea hear and repeat; idea consider but reject; person invite and welcome;
        person trust but dismiss; furniture assemble and polish;
        furniture push but abandon""".split(";")
]

MANNER = """slowly quickly quietly carefully suddenly gladly calmly eagerly proudly gently
    reluctantly hastily clumsily patiently wearily cheerfully stubbornly sheepishly""".split()
FREQUENCY = "often never always rarely sometimes usually seldom".split()
OPENERS = "then perhaps fortunately meanwhile however naturally afterwards curiously".split()
DEGREES = "very rather quite remarkably".split()
SUBORDINATORS = "when because while although after before if".split()
PLACE_PREPOSITIONS = _by_kind(
    place="in near across beyond",
    building="in behind outside near",
    furniture="beside under",
    plant="under beside",
)
# How a noun of each kind is described: a preposition and the kind of its object.
ATTACHMENTS = {
    "person": [("from", "place"), ("with", "animal"), ("in", "garment"), ("with", "tool")],
    "animal": [("from", "place"), ("of", "person"), ("behind", "building")],
    "bird": [("in", "plant"), ("on", "building")],
    "food": [("from", "container"), ("on", "furniture")],
    "tool": [("from", "building"), ("in", "container")],
    "garment": [("of", "person"), ("from", "container")],
    "text": [("about", "person"), ("about", "place"), ("on", "furniture")],
    "vehicle": [("of", "person"), ("outside", "building")],
    "building": [("near", "place"), ("of", "person")],
    "place": [("behind", "building"), ("beyond", "place")],
    "plant": [("in", "place"), ("beside", "building")],
    "furniture": [("in", "building"), ("of", "person")],
    "container": [("under", "furniture"), ("on", "vehicle")],
    "music": [("about", "place"), ("about", "bird")],
    "idea": [("about", "building"), ("of", "person")],
}
