// All three members are killed and started again, under clients that keep running.

const assert = require('node:assert/strict');
const { Echo } = require('../echoes');
const { SINGLE_CONNECTION, ask, connect, eventually, gives, scenario } = require('../harness');
const { PEOPLE } = require('../people');

for (const [directories, fault, record] of [
  ['same', 'restart', 'soil'],
  ['new', 'replace', null],
]) {
  scenario('Restart', `data is gone and clients carry on (${directories} directories)`, async ({ name, inbox }) => {
    const watched = { lifecycleListeners: [inbox.put] };
    const [client, single] = [await connect(watched), await connect({ ...watched, ...SINGLE_CONNECTION })];
    const [people, datasets] = [await client.getMap(name), await client.getMap(`catalog:${fault}`)];
    await people.set('ada', PEOPLE[0]);
    await datasets.put('doi:1', 'soil');
    await (await client.getCPSubsystem().getLock(name)).lock();
    const echoes = [await Echo.listen(client, 'Map', fault), await Echo.listen(single, 'Set', fault)];

    inbox.heard = [];
    await ask(fault);
    await eventually(() => inbox.heard.filter((state) => state === 'CONNECTED').length >= 2);

    await gives(people.isEmpty(), true);
    await gives(datasets.get('doi:1'), record);
    for (const echo of echoes) await echo.hearsAgain();
    // The old client believes that the cluster has its schema, and the new one needs it.
    await people.set('alan', PEOPLE[1]);
    const newcomer = await connect();
    await gives((await newcomer.getMap(name)).get('alan'), PEOPLE[1]);
    assert(await (await newcomer.getCPSubsystem().getLock(name)).tryLock(), 'the lock is still held');
  });
}
