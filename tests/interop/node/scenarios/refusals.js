// What Filbert lacks, or has no worker for, fails at once, is counted, and leaves the client usable.

const assert = require('node:assert/strict');
const { HazelcastSerializationError, UnsupportedOperationError } = require('hazelcast-client');
const { ask, gives, scenario } = require('../harness');

// Far below the time for which a client would resend a call.
const AT_ONCE_MS = 5000;
// Names a class that a Hazelcast member would have to have.
const JAVA_CODE = { factoryId: 66, classId: 1, readData() {}, writeData: (output) => output.writeInt(1) };

async function refused(client, call, expected) {
  const [before, began] = [Number(await ask('refusals')), performance.now()];
  await assert.rejects(call, expected);
  assert(performance.now() - began < AT_ONCE_MS);
  assert(Number(await ask('refusals')) > before, 'it was not counted');
  await gives((await client.getMap('untouched')).isEmpty(), true);
}

scenario('Refusal', 'entry processors', async ({ client, name }) => {
  const stock = await client.getMap(name);
  await stock.set('nuts', 1);
  await refused(client, () => stock.executeOnKey('nuts', JAVA_CODE), HazelcastSerializationError);
});

scenario('Refusal', 'SQL', async ({ client }) => {
  const isUnsupported = (error) => error.cause instanceof UnsupportedOperationError;
  await refused(client, () => client.getSql().execute('SELECT 1'), isUnsupported);
});
