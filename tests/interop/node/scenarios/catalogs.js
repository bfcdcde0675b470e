// The map named `catalog:NAME`, which is a view of the answering member's copy of a catalog.

const assert = require('node:assert/strict');
const { ask, eventually, gives, scenario } = require('../harness');
const { json } = require('../people');

const SOIL = json({ title: 'Arctic soil' });
const ICE = json({ title: 'Sea ice' });

scenario('Catalog', 'records', async ({ client }) => {
  const datasets = await client.getMap('catalog:datasets');
  await gives(datasets.put('doi:1', ICE), null);
  await gives(datasets.put('doi:1', SOIL), ICE);
  await datasets.put('doi:2', ICE);
  await gives(datasets.get('doi:1'), SOIL);
  await gives(datasets.containsKey('doi:2'), true);
  await eventually(() => datasets.size(), 2);
  await gives(datasets.remove('doi:2'), ICE);
  await gives(datasets.containsKey('doi:2'), false);
  await eventually(() => datasets.size(), 1);
  assert.deepEqual(JSON.parse(await ask('record datasets doi:1')), { title: 'Arctic soil' });
});

scenario('Catalog', 'listeners', async ({ client, inbox }) => {
  const datasets = await client.getMap('catalog:heard');
  await datasets.addEntryListener(inbox.onEntries('added', 'updated', 'removed'), undefined, true);
  for (const [write, expected] of [
    [() => datasets.put('doi:1', SOIL), ['added', 'doi:1', SOIL]],
    [() => datasets.put('doi:1', ICE), ['updated', 'doi:1', ICE]],
    [() => datasets.remove('doi:1'), ['removed', 'doi:1', null]],
  ]) {
    await write();
    const [[kind, key, , value]] = await inbox.take(1);
    assert.deepEqual([kind, key, value], expected);
  }
});
