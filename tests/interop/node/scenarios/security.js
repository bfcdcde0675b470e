// TLS, logins and roles. `driver/secured.py` has the users and the certificates.

const assert = require('node:assert/strict');
const { readFileSync } = require('node:fs');
const { MEMBERS, ask, connect, eventually, gives, scenario, spread } = require('../harness');

const read = (file) => readFileSync(`${process.env.INTEROP_KEYS}/${file}`);

function tls(sslOptions) {
  const ssl = { enabled: true, sslOptions: { ca: read('ca.pem'), ...sslOptions } };
  return { network: { clusterMembers: MEMBERS, ssl } };
}

function login(username, password = process.env.INTEROP_PASSWORD) {
  return { ...tls(), security: { usernamePassword: { username, password } } };
}

const certificate = (name) => ({ cert: read(`${name}.pem`), key: read(`${name}.key`) });

async function refused(options) {
  const connectionRetry = { initialBackoffMillis: 100, clusterConnectTimeoutMillis: 500 };
  await assert.rejects(connect({ ...options, connectionStrategy: { connectionRetry } }), /Unable to connect to any/);
}

scenario('Security', 'a password logs in to every member over TLS', async ({ name }) => {
  const stock = await (await connect(login('shop'))).getMap(name);
  await eventually(() => ask('connections'), '1 1 1');
  // Each value takes many TLS records.
  const large = 'nuts'.repeat(100_000);
  for (const key of spread('key')) {
    await stock.set(key, large);
    await gives(stock.get(key), large);
  }
});

scenario('Security', 'a certificate logs in', async ({ name }) => {
  const stock = await (await connect(tls(certificate('ada')))).getMap(name);
  await stock.set('nuts', 1);
  await gives(stock.get('nuts'), 1);
});

scenario('Security', 'a wrong password is refused', async () => {
  const before = Number(await ask('failed-logins'));
  await refused(login('shop', 'wrong'));
  assert(Number(await ask('failed-logins')) > before, 'it was not counted');
});

scenario('Security', 'neither side trusts another authority', async () => {
  await refused({ ...login('shop'), ...tls({ ca: read('other-ca.pem') }) });
  // In TLS 1.3 the refusal follows the handshake, and this client then waits a minute for each member's answer.
  await refused(tls({ ...certificate('other-ada'), maxVersion: 'TLSv1.2' }));
});

scenario('Security', 'a reader cannot write', async ({ name }) => {
  const [shop, reader] = [await connect(login('shop')), await connect(login('reader'))];
  await (await shop.getMap(name)).set('nuts', 1);
  const stock = await reader.getMap(name);
  // This client has no class for the error, and so gives Java's name for it.
  await assert.rejects(stock.set('nuts', 2), /AccessControlException.*needs the role `read-write`/);
  await gives(stock.get('nuts'), 1);
});
