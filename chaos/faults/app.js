// Faults that befall one instance of the app, or its network. Each ends before it returns.
import { sleep } from '../../test/support/waiting.js';
import { LEASE } from '../terms.js';

/** Has the instance keep the locks that it gets, so that the fault finds it holding some. */
async function cling(instance, ms) {
  instance.tell({ clingMs: ms + 100 });
  await sleep(100);
}

async function onNetwork({ proxies }, begin, ms) {
  for (const proxy of proxies) begin(proxy);
  await sleep(ms);
  for (const proxy of proxies) proxy.heal();
}

export const appFaults = {
  async 'drop replies'(instance) {
    for (let i = 0; i < 5; i++) {
      await onNetwork(instance, (proxy) => void proxy.dropNextReply(), 90);
    }
  },

  'reset connections': (instance) => onNetwork(instance, (proxy) => proxy.reset(), 100),

  'refuse connections': (instance, random) =>
    onNetwork(instance, (proxy) => proxy.refuse(), 100 + random.below(LEASE * 1.5)),

  async 'black hole'(instance, random) {
    const ms = LEASE * 1.5 + random.below(LEASE);
    await cling(instance, ms);
    await onNetwork(instance, (proxy) => proxy.blackHole(), ms);
  },

  async 'pause a holder'(instance, random) {
    const ms = LEASE / 2 + random.below(LEASE * 1.5);
    await cling(instance, ms);
    instance.child.kill('SIGSTOP');
    await sleep(ms);
    instance.child.kill('SIGCONT');
  },

  async 'kill a holder'(instance) {
    await cling(instance, LEASE);
    await instance.kill();
    await instance.start();
  },
};
