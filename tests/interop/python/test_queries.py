"""Predicates, paging, aggregators, projections and indexes, over each format of value."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pytest
from hazelcast import HazelcastClient, aggregator, projection
from hazelcast import predicate as p
from hazelcast.core import HazelcastJsonValue
from hazelcast.proxy.map import BlockingMap

from harness import Connect
from people import FORMATS, PEOPLE, SERIALIZATION, Person

Encode = Callable[[Person], Any]


@pytest.fixture(scope="module")
def client(connect_for_module: Connect) -> HazelcastClient:
    return connect_for_module(**SERIALIZATION)


@pytest.fixture(params=FORMATS.values(), ids=FORMATS)
def encode(request: pytest.FixtureRequest) -> Encode:
    return request.param


@pytest.fixture
def people(client: HazelcastClient, name: str, encode: Encode) -> BlockingMap:
    people = client.get_map(name).blocking()
    people.put_all({person.name: encode(person) for person in PEOPLE})
    return people


@pytest.fixture
def numbers(client: HazelcastClient, name: str) -> BlockingMap:
    numbers = client.get_map(name).blocking()
    numbers.put_all({f"n{number:02}": number for number in range(50)})
    return numbers


def who(people: BlockingMap, condition: p.Predicate) -> str:
    return " ".join(sorted(people.key_set(condition)))


class TestQuery:
    def test_plain_values(self, numbers: BlockingMap) -> None:
        assert sorted(numbers.values(p.between("this", 3, 5))) == [3, 4, 5]
        assert list(numbers.entry_set(p.equal("__key", "n07"))) == [("n07", 7)]
        assert who(numbers, p.sql("this > 47 OR __key = 'n00'")) == "n00 n48 n49"
        numbers.remove_all(p.greater_or_equal("this", 2))
        assert who(numbers, p.true()) == "n00 n01"

    def test_predicates(self, people: BlockingMap, encode: Encode) -> None:
        london = p.equal("city", "London")
        assert who(people, london) == "ada alan"
        assert who(people, p.not_equal("city", "London")) == "edsger grace tony"
        assert who(people, p.greater("age", 72)) == "grace"
        assert who(people, p.less_or_equal("height", 1.5)) == "ada grace tony"
        assert who(people, p.between("age", 36, 72)) == "ada alan edsger"
        assert who(people, p.in_("age", 26, 85, 99)) == "grace tony"
        assert who(people, p.like("name", "a_a%")) == "ada alan"
        assert who(people, p.ilike("city", "%FORD")) == "tony"
        assert who(people, p.regex("name", ".*g.*e.*")) == "edsger grace"
        assert who(people, p.and_(london, p.less("age", 40))) == "ada"
        assert who(people, p.or_(p.not_(london), p.false())) == "edsger grace tony"
        assert list(people.values(p.equal("age", 36))) == [encode(PEOPLE[0])]

    def test_text_predicates(self, people: BlockingMap) -> None:
        assert who(people, p.sql("city = 'London' AND age >= 40")) == "alan"
        assert who(people, p.sql("age BETWEEN 20 AND 36 OR name LIKE 'g%'")) == "ada grace tony"
        assert who(people, p.sql("city NOT IN ('London', 'Oxford') AND height > 1.5")) == "edsger"

    def test_nested_json(self, client: HazelcastClient, name: str) -> None:
        carts = client.get_map(name).blocking()
        carts.set("a", HazelcastJsonValue({"owner": {"name": "ada"}, "items": [1, 2]}))
        carts.set("b", HazelcastJsonValue({"owner": {"name": "alan"}, "items": [2, 3]}))
        assert who(carts, p.equal("owner.name", "ada")) == "a"
        assert who(carts, p.equal("items[0]", 2)) == "b"
        assert who(carts, p.equal("items[any]", 2)) == "a b"

    def test_paging(self, numbers: BlockingMap) -> None:
        paging = p.paging(p.less("this", 10), 4)
        for page in ([0, 1, 2, 3], [4, 5, 6, 7], [8, 9], []):
            assert list(numbers.values(paging)) == page
            paging.next_page()
        paging.page = 1
        assert list(numbers.values(paging)) == [4, 5, 6, 7]

    def test_paging_by_key(self, people: BlockingMap) -> None:
        paging = p.paging(p.greater("age", 30), 3)
        assert list(people.key_set(paging)) == ["ada", "alan", "edsger"]
        paging.next_page()
        assert list(people.key_set(paging)) == ["grace"]

    def test_a_new_client_fetches_the_compact_schema(
        self, client: HazelcastClient, connect: Connect, name: str
    ) -> None:
        client.get_map(name).blocking().set("ada", PEOPLE[0])
        assert connect(**SERIALIZATION).get_map(name).blocking().get("ada") == PEOPLE[0]


class TestAggregation:
    def test_plain_values(self, numbers: BlockingMap) -> None:
        assert numbers.aggregate(aggregator.int_sum()) == 1225
        assert numbers.aggregate(aggregator.int_avg()) == 24.5
        assert numbers.aggregate(aggregator.max_(), p.less("this", 10)) == 9
        assert numbers.aggregate(aggregator.min_(), p.false()) is None

    def test_attributes(self, people: BlockingMap) -> None:
        assert people.aggregate(aggregator.count(), p.equal("city", "London")) == 2
        assert people.aggregate(aggregator.fixed_point_sum("age")) == 260
        assert people.aggregate(aggregator.number_avg("age")) == 52
        assert people.aggregate(aggregator.double_sum("height")) == 8
        assert people.aggregate(aggregator.min_("name")) == "ada"
        assert people.aggregate(aggregator.max_by("age")).key == "grace"
        assert people.aggregate(aggregator.distinct("city")) == {one.city for one in PEOPLE}


class TestProjection:
    def test_attributes(self, people: BlockingMap) -> None:
        ages = people.project(projection.single_attribute("age"))
        assert sorted(ages) == [26, 36, 41, 72, 85]
        rows = people.project(projection.multi_attribute("name", "age"), p.equal("city", "London"))
        assert sorted(rows) == [["ada", 36], ["alan", 41]]


class TestIndex:
    @pytest.mark.parametrize("kind", ["HASH", "SORTED", "BITMAP"])
    def test_answers_follow_writes(self, people: BlockingMap, encode: Encode, kind: str) -> None:
        people.add_index(["city"], kind)
        people.add_index(["age"], kind)
        assert who(people, p.equal("city", "London")) == "ada alan"
        people.set("tony", encode(replace(PEOPLE[4], city="London", age=50)))
        people.delete("ada")
        assert who(people, p.equal("city", "London")) == "alan tony"
        assert who(people, p.in_("city", "Oxford", "Nuenen")) == "edsger"
        assert who(people, p.between("age", 20, 50)) == "alan tony"
