// Listeners to leave on each structure before a fault.

const { Inbox, eventually, holds, spread } = require('./harness');

async function onKeys(map, hear) {
  await map.addEntryListener({ added: (event) => hear(event.key) });
  return (word) => map.put(word, 1);
}

async function onItems(collection, hear) {
  await collection.addItemListener({ itemAdded: (event) => hear(event.item) }, true);
  return (word) => collection.add(word);
}

/** This client does not say when a topic's listener has begun, so probes go out until one is heard. */
async function subscribe(topic, hear) {
  let begun = false;
  topic.addMessageListener(({ messageObject }) => {
    begun = true;
    if (messageObject !== 'probe') hear(messageObject);
  });
  await eventually(() => begun || topic.publish('probe'));
  return (word) => topic.publish(word);
}

/** How to listen to each structure. That returns a way to have a word heard. */
const LISTENERS = {
  Map: onKeys,
  Set: onItems,
  Queue: onItems,
  List: onItems,
  MultiMap: onKeys,
  ReplicatedMap: onKeys,
  ReliableTopic: subscribe,
};

/** Listeners on structures of one kind that are spread over the members. */
class Echo {
  #inbox = new Inbox();
  #writes = new Map();
  #round = 0;

  static async listen(client, structure, prefix) {
    const echo = new Echo();
    for (const name of spread(prefix)) {
      echo.#writes.set(name, await LISTENERS[structure](await client[`get${structure}`](name), echo.#inbox.put));
    }
    return echo;
  }

  async hearsEachWrite() {
    const words = await this.#write();
    await holds(this.#inbox.take(words.length), words);
  }

  /** For a new connection, where a client registers again without saying when it has. */
  async hearsAgain() {
    const rounds = [];
    await eventually(async () => {
      rounds.push(await this.#write());
      return rounds.some((words) => words.every((word) => this.#inbox.heard.includes(word)));
    });
  }

  #write() {
    const round = this.#round++;
    const writes = Array.from(this.#writes, async ([name, write]) => {
      await write(`${name}/${round}`);
      return `${name}/${round}`;
    });
    return Promise.all(writes);
  }
}

module.exports = { Echo, LISTENERS, subscribe };
