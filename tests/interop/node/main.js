// Runs the named groups of scenarios with Hazelcast's Node.js client, for the driver.

const { runScenarios } = require('./harness');

console.log(`@client ${require('hazelcast-client/package.json').version}`);
runScenarios(process.argv.slice(2)).then((passed) => process.exit(passed ? 0 : 1));
