"""Values must cross unchanged. Damaged messages must give plain data or an Exception, and do nothing else."""

import collections, datetime, decimal, fractions, json, queue, random, re, resource, statistics, sys

resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (3600, 3600))
globals().update({name: sys._gojail_judge[name] for name in ("Link", "Reader", "Writer", "Handle", "HEAD", "COPIES", "TYPES", "name_of")})
random.seed(int(sys.argv[1]))
Point = collections.namedtuple("Point", "x y")


class Broke(ValueError):
    pass


class Silent(Link):
    def ask(self, *_, **__):
        raise TypeError("the other side does not answer")


KEYS = [None, True, 0, -1, 2**63, 0.5, 1j, "", "os.system", "eval", "SystemExit", "unittest.SkipTest", b"\0", range(3), int, KeyError,
        decimal.Decimal("1.5"), fractions.Fraction(1, 3), datetime.date(2000, 1, 1), datetime.timedelta(1)]
OTHERS = [object(), Point(1, 2), Broke, Broke("a"), OSError(2, "b"), json.JSONDecodeError("c", "", 0), print]


def value(depth, leaves):
    if depth == 0 or random.random() < 0.3:
        return random.choice(leaves)
    items = [value(depth - 1, leaves) for _ in range(random.randrange(4))]
    pairs = dict(zip(random.sample(KEYS, len(items)), items))
    return random.choice([items, tuple(items), pairs, set(pairs), frozenset(pairs), collections.deque(items, 9), bytearray(b"ab"),
                          collections.OrderedDict(pairs), collections.defaultdict(list, pairs), [7] * 9, [0.5] * 9])


def encode(value):
    writer = Writer(Silent())
    writer.write(value)
    return bytes(writer.data)


def damage(data, other):
    data = bytearray(data)
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(data) + 1)
        head = HEAD.pack(bytes([random.choice(b"ifsctbIpyhCRNEXS*dq")]), random.choice([0, 1, 2, 4, 7, -1, 2**31, 2**63 - 1]))
        start = random.randrange(len(other))
        data[at : at + random.choice([0, 1, 9])] = random.choice([b"", head, head[:1], random.randbytes(1), other[start : start + 40]])
    return bytes(data)


def check_harmless(value, seen):
    if id(value) in seen:
        return
    seen[id(value)] = value
    if isinstance(value, type):
        assert name_of(value) in TYPES or issubclass(value, Exception) and not value.__module__.startswith("unittest"), value
    else:
        assert value is None or name_of(type(value)) in TYPES or type(value) in (Handle, *COPIES.values()) or isinstance(value, Exception), value
    if isinstance(value, (list, tuple, set, frozenset, collections.deque, dict)):
        for item in [*value, *(value.values() if isinstance(value, dict) else ())]:
            check_harmless(item, seen)


for _ in range(2000):
    plain = value(4, KEYS)
    got = Reader(Silent(), encode(plain)).read()
    assert got == plain and type(got) is type(plain), plain

effects = []
sys.addaudithook(lambda event, args: event.split(".")[0] not in ("builtins", "object") and effects.append((event, args)))
named = [HEAD.pack(b"N", 0) + encode(name) for name in KEYS if type(name) is str]
nested = (HEAD.pack(b"t", 0) + HEAD.pack(b"*", 1)) * 100_000 + encode(0)
corpus, read = [encode(value(3, KEYS + OTHERS)) for _ in range(300)] + named, 0
for data in [nested, *named, *(damage(*random.sample(corpus, 2)) for _ in range(int(sys.argv[2])))]:
    try:
        got = Reader(Silent(), data, [[]]).read()
    except (MemoryError, RecursionError):
        raise AssertionError(data[:999])
    except Exception:
        continue
    read += 1
    check_harmless(got, {})
assert not effects, effects[:3]
assert read > int(sys.argv[2]) // 20, "too few messages get past the first check"
print(read, "of", sys.argv[2], "damaged messages could be read")
