from callboard.journal.records import Row
from callboard.journal.relocation import Relocation
from callboard_actors.flows.recorder import place_of_caller
from callboard_bus.codec import pack, unpack


def followed(kind, body):
    moves = Relocation({"store": "/old/plugins/new"}, [("store", "/old/plugins"), ("store", "/b")])
    return unpack(moves.follow(Row(1, 0, kind, "", "", "", pack(body))).body)


def test_paths_of_every_earlier_place_are_mapped_once_and_whole():
    paths = ["/old/plugins/x", "--data=/b/x", "/old/plugins/new/x", "/old/plugins2/x", "/a/b/x"]
    now = ["/old/plugins/new/x", "--data=/old/plugins/new/x", *paths[2:]]
    assert followed("resolution", {"args": tuple(paths)}) == {"args": tuple(now)}


def test_of_a_call_only_the_address_of_its_code_moves():
    job = {"code": {"root": "/b/x"}, "workspace": "/b/x", "flow": {"options": {"file": "/b/x"}}}
    moved = job | {"code": {"root": "/old/plugins/new/x"}}
    assert followed("intent", {"job": job}) == {"job": moved}
    assert followed("outcome", {"text": "/b/x"}) == {"text": "/b/x"}


def test_a_call_in_a_comprehension_has_one_place_in_every_python():
    def call():
        return place_of_caller()

    def flow():
        return [{call() for _ in "a"} for _ in "a"]

    assert flow() == [{f"{flow.__qualname__}+1"}]
