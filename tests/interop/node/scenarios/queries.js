// Predicates, paging, aggregators and indexes, over each format of value.

const { Aggregators, Predicates: P } = require('hazelcast-client');
const { connect, gives, holds, lists, range, scenario } = require('../harness');
const { FORMATS, PEOPLE } = require('../people');

const LONDON = P.equal('city', 'London');
const BY_KEY = { uniqueKey: '__key', uniqueKeyTransformation: 'OBJECT' };

/** A scenario for each format. Its `finds` checks whose keys a predicate selects. */
function peopleScenario(structure, title, body) {
  for (const [format, encode] of Object.entries(FORMATS)) {
    scenario(structure, `${title} (${format})`, async ({ client, name }) => {
      const people = await client.getMap(name);
      await people.putAll(PEOPLE.map((person) => [person.name, encode(person)]));
      const finds = (predicate, ...names) => holds(people.keySetWithPredicate(predicate), names);
      await body({ people, encode, finds });
    });
  }
}

function numbersScenario(structure, title, body) {
  scenario(structure, title, async ({ client, name }) => {
    const numbers = await client.getMap(name);
    await numbers.putAll(range(50).map((number) => [`n${number}`, number]));
    await body(numbers);
  });
}

numbersScenario('Query', 'plain values', async (numbers) => {
  await holds(numbers.valuesWithPredicate(P.between('this', 3, 5)), [3, 4, 5]);
  await gives(numbers.entrySetWithPredicate(P.equal('__key', 'n7')), [['n7', 7]]);
  await holds(numbers.keySetWithPredicate(P.sql("this > 47 OR __key = 'n0'")), ['n0', 'n48', 'n49']);
  await numbers.removeAll(P.greaterEqual('this', 2));
  await holds(numbers.keySetWithPredicate(P.alwaysTrue()), ['n0', 'n1']);
});

peopleScenario('Query', 'predicates', async ({ people, encode, finds }) => {
  await finds(LONDON, 'ada', 'alan');
  await finds(P.notEqual('city', 'London'), 'edsger', 'grace', 'tony');
  await finds(P.greaterThan('age', 72), 'grace');
  await finds(P.lessEqual('height', 1.5), 'ada', 'grace', 'tony');
  await finds(P.between('age', 36, 72), 'ada', 'alan', 'edsger');
  await finds(P.inPredicate('age', 26, 85, 99), 'grace', 'tony');
  await finds(P.like('name', 'a_a%'), 'ada', 'alan');
  await finds(P.ilike('city', '%FORD'), 'tony');
  await finds(P.regex('name', '.*g.*e.*'), 'edsger', 'grace');
  await finds(P.and(LONDON, P.lessThan('age', 40)), 'ada');
  await finds(P.or(P.not(LONDON), P.alwaysFalse()), 'edsger', 'grace', 'tony');
  await lists(people.valuesWithPredicate(P.equal('age', 36)), [encode(PEOPLE[0])]);
});

peopleScenario('Query', 'text predicates', async ({ finds }) => {
  await finds(P.sql("city = 'London' AND age >= 40"), 'alan');
  await finds(P.sql("age BETWEEN 20 AND 36 OR name LIKE 'g%'"), 'ada', 'grace', 'tony');
});

numbersScenario('Query', 'paging', async (numbers) => {
  const paging = P.paging(P.lessThan('this', 10), 4);
  for (const page of [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9], []]) {
    await lists(numbers.valuesWithPredicate(paging), page);
    paging.nextPage();
  }
});

peopleScenario('Query', 'paging by key', async ({ people }) => {
  const paging = P.paging(P.greaterThan('age', 30), 3);
  await lists(people.keySetWithPredicate(paging), ['ada', 'alan', 'edsger']);
  await lists(people.keySetWithPredicate(paging.nextPage()), ['grace']);
});

scenario('Query', 'a new client fetches the Compact schema', async ({ client, name }) => {
  await (await client.getMap(name)).set('ada', PEOPLE[0]);
  const newcomer = await connect();
  await gives((await newcomer.getMap(name)).get('ada'), PEOPLE[0]);
});

numbersScenario('Aggregation', 'plain values', async (numbers) => {
  await gives(numbers.aggregate(Aggregators.doubleSum()), 1225);
  await gives(numbers.aggregate(Aggregators.doubleAvg()), 24.5);
  await gives(numbers.aggregateWithPredicate(Aggregators.max(), P.lessThan('this', 10)), 9);
});

peopleScenario('Aggregation', 'attributes', async ({ people }) => {
  await gives(people.aggregateWithPredicate(Aggregators.count(), LONDON).then(Number), 2);
  await gives(people.aggregate(Aggregators.fixedPointSum('age')).then(Number), 260);
  await gives(people.aggregate(Aggregators.numberAvg('age')), 52);
  await gives(people.aggregate(Aggregators.floatingPointSum('height')), 8);
  await gives(people.aggregate(Aggregators.min('name')), 'ada');
});

for (const type of ['HASH', 'SORTED', 'BITMAP']) {
  peopleScenario('Index', `answers of a ${type} index follow writes`, async ({ people, encode, finds }) => {
    for (const attribute of ['city', 'age']) {
      await people.addIndex({ type, attributes: [attribute], bitmapIndexOptions: BY_KEY });
    }
    await finds(LONDON, 'ada', 'alan');
    await people.set('tony', encode({ ...PEOPLE[4], city: 'London', age: 50 }));
    await people.delete('ada');
    await finds(LONDON, 'alan', 'tony');
    await finds(P.equal('age', 50), 'tony');
    await finds(P.between('age', 20, 50), 'alan', 'tony');
  });
}
