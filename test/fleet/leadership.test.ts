import test from 'ava';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { MemoryKube } from '../../sandbox/memory-kube/memory-kube.ts';
import { createClientset } from '../../src/clientset/clientset.ts';
import { readLeadership } from '../../src/fleet/leadership.ts';
import { getLeaseName, LEASES } from '../../src/leaderelection/lock.ts';

const namespace = 'scylla-manager';

/** Each of `leases` is `[shard, seconds since its renewal, identity]`. Returns `shard:state` for each result. */
async function readStates(leases, { shard, isForbidden = () => false } = {}) {
  const clock = new FakeClock();
  const { signal } = new AbortController();
  const transport = new MemoryKube({ clock }).createTransport();
  const send = async (request, signal) =>
    request.method === 'GET' && isForbidden(request.path)
      ? { status: 403, headers: {}, body: [] }
      : transport.send(request, signal);
  const kube = createClientset({ send }, { qps: 1000, burst: 1000, clock });
  for (const [leaseShard, age, holderIdentity = 'pod_1'] of leases) {
    const renewTime = new Date(clock.now() - age * 1000).toISOString();
    const spec = { holderIdentity, renewTime, leaseDurationSeconds: 60 };
    await kube
      .resource(LEASES)
      .create({ metadata: { namespace, name: getLeaseName(leaseShard) }, spec }, { signal });
  }
  const results = await readLeadership(kube, { namespace, shard }, { clock, signal });
  return results.map((result) => `${result.shard ?? ''}:${result.state}`).join(' ');
}

for (const [title, leases, expected, options] of [
  ['no Lease', [], ':NoLease'],
  ['a Lease within its duration', [['', 60]], ':Leading'],
  ['a Lease past its duration', [['', 61]], ':Expired'],
  ['a released Lease', [['', 0, '']], ':Released'],
  ['a renewal in the future', [['', -61]], ':Unknown'],
  [
    'shards beside a stale unsharded Lease',
    [
      ['', 999],
      ['eu', 1],
      ['us', 99],
    ],
    'eu:Leading us:Expired',
  ],
  [
    'an unsharded leader beside shards',
    [
      ['', 1],
      ['eu', 1],
      ['us', 99],
    ],
    ':Leading eu:Leading',
  ],
  [
    'a named shard',
    [
      ['', 1],
      ['eu', 1],
    ],
    'us:NoLease',
    { shard: 'us' },
  ],
  ['a user who may not read Leases', [['', 1]], ':Unknown', { isForbidden: () => true }],
  [
    'a user who may not list Leases',
    [['', 1]],
    ':Leading',
    { isForbidden: (path) => path.includes('leases?') },
  ],
]) {
  test(`${title} reads as ${expected}`, async (t) => {
    t.is(await readStates(leases, options), expected);
  });
}
