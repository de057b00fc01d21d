"""Structured arrays: as arguments, as globals and made inside, against plain NumPy."""

import numpy as np
import pytest
from against_python import assert_as_undecorated

import barejax

PARTICLE = np.dtype([("id", "i4"), ("at", "f8", (2,)), ("mass", "f4"), ("name", "U3")])
NESTED = np.dtype([("when", "M8[s]"), ("inner", [("x", "f8"), ("flag", "?")])], align=True)
POINT = np.dtype([("x", "f8"), ("y", "f8")])


def particles(n, dtype=PARTICLE):
    made, draw = np.zeros(n, dtype), np.random.default_rng(n)
    made["id"], made["at"] = draw.permutation(n), draw.integers(9, size=(n, 2))
    made["mass"], made["name"] = draw.integers(1, 9, n), draw.choice(["e", "mu", "tau"], n)
    return made


def by_item(ps, dt):
    total = 0.0
    for i in range(len(ps)):
        if ps[i]["name"] == "mu":
            ps[i]["at"][0] += dt * ps[i]["mass"]
        ps["id"][i] += 1
        total += ps[i]["at"].sum()
    return total


def by_field(ps, dt):
    ps["at"][:, 1] -= dt * ps["mass"]
    heavy = ps[ps["mass"] > 3]
    return heavy, ps["id"], ps.shape, ps.dtype, ps.size, isinstance(ps, np.ndarray)


def by_record(ps, dt):
    for i in range(1, len(ps)):
        held, j = ps[i].copy(), i
        while j and ps[j - 1]["id"] > held["id"]:
            ps[j] = ps[j - 1]
            j -= 1
        ps[j] = held
    ps[0] = (7, (dt, 1), 2, "abc")


def swapped(ps, dt):
    """A record is a view, so this loses one."""
    ps[0], ps[1] = ps[1], ps[0]
    number, _, mass, _ = ps[-1]
    return number, mass, ps[0] == ps[1], ps == ps[::-1]


def heaviest(ps, dt):
    best = ps[0]
    for p in ps:
        if p["mass"] > best["mass"]:
            best = p
    best["id"] = -1
    return best["at"]


def ordered(ps, dt):
    pairs = np.zeros(len(ps), POINT)
    pairs["x"], pairs["y"] = ps["mass"], ps["id"]
    return np.sort(pairs, order="x"), np.concatenate([pairs, pairs[:1]]), np.zeros_like(pairs)


def beyond(ps, dt):
    return ps[len(ps) + int(dt)]["id"]


@pytest.mark.parametrize("fn", [by_item, by_field, by_record, swapped, heaviest, ordered, beyond])
def test_an_argument(fn):
    f = assert_as_undecorated(fn, [(particles(n), 0.5) for n in (5, 40, 41, 42, 43)])
    assert f.cache_info().compiles < 5


def test_records_in_a_loop_are_views():
    def scale(ps, dt):
        for k, p in enumerate(ps):
            p["at"] *= dt
            if k % 2:
                p["name"] = "nu"
        return [len(p) for p in ps[:2]]

    aligned = np.dtype(PARTICLE.descr, align=True)
    assert_as_undecorated(scale, [(particles(30), 2.0), (particles(30, aligned), 2.0)])


def test_a_recarray_has_attributes():
    def settle(accounts):
        for account in accounts:
            account.current += account.parts
        accounts.parts = 0
        return accounts.current.sum(), accounts[1].current, accounts[:2]

    make = np.rec.fromarrays
    assert_as_undecorated(settle, [(make([np.ones(9), np.arange(9)], names="current,parts"),)])


def test_returned_records_show_stores_to_fields_that_were_passed_as_copies():
    def double(accounts):
        accounts["current"] *= 2
        return accounts[:2]

    accounts = np.array([(1.0, 4), (2.0, 5), (3.0, 6)], [("current", float), ("parts", int)])
    assert_as_undecorated(double, [(accounts,)], passes=[barejax.Pass("cse")])


def test_any_record_has_attributes_under_njit():
    def move(points):
        points[1].x += points.y.sum()

    barejax.njit(move)(points := np.ones(2, POINT))
    assert points["x"].tolist() == [1, 3]
    with pytest.raises(AttributeError):
        barejax.jit(move)(points)


def test_nested_fields_and_two_axes():
    def mark(grid, start):
        for i, j in np.ndindex(grid.shape):
            grid[i, j]["when"] = start + np.timedelta64(i * j, "m")
            grid[i, j]["inner"]["flag"] = i > j
        grid[..., 0]["inner"]["x"] = 3
        return grid.reshape(-1)[4]["when"]

    assert_as_undecorated(mark, [(np.zeros((5, 6), NESTED), np.datetime64("2024-02-29"))])


def test_one_record_as_an_argument():
    def move(point, by):
        point["x"] += by
        return point["y"]

    points = np.ones(3, POINT)
    f = barejax.jit(move)
    assert [f(points[k], k + 0.5) for k in range(3)] == [1, 1, 1]
    assert points["x"].tolist() == [1.5, 2.5, 3.5] and f.cache_info().compiles == 1


def test_records_made_inside():
    def place(n, value):
        points, first = np.empty(n, POINT), np.array([(1, 2), (3, 4)], POINT)
        for i in range(n):
            points[i] = i, value
        first[n % 2]["y"] = value
        return points, first, first[0], np.full(2, value, POINT)

    assert_as_undecorated(place, [(3, 0.5), (20, 1.5)])


def test_a_global_is_read_and_changed():
    table = np.ones(4, POINT)

    @barejax.jit
    def bump(k):
        table[k]["x"] += table[k - 1]["y"]

    bump(1)
    table["y"] = 5
    bump(2)
    assert table["x"].tolist() == [1, 2, 6, 1] and bump.cache_info().compiles == 1


def test_records_are_differentiated():
    def energy(ps):
        return sum(p["mass"] * (p["at"] ** 2).sum() for p in ps)

    ps = particles(12)
    slope = barejax.grad(energy)(ps)
    np.testing.assert_allclose(slope["at"], 2 * ps["mass"][:, None] * ps["at"])
    np.testing.assert_allclose(slope["mass"], (ps["at"] ** 2).sum(1))
    assert not slope["id"].any()


def test_what_cannot_be_compiled_is_refused():
    with pytest.raises(barejax.Error, match="`tobytes` cannot be compiled for an array of records"):
        barejax.jit(lambda ps: ps.tobytes())(particles(3))
    with pytest.raises(barejax.Error, match="`unique` cannot be compiled"):
        barejax.jit(lambda ps: np.unique(ps))(particles(3))
