import test from 'ava';
import { Store } from '../../src/informers/store.ts';
import { SOURCE_KINDS } from '../../src/kinds/registry.ts';
import { ObjectIndex } from '../../src/observer/desired/object-index.ts';
import { listControllerNames } from '../../src/observer/settings.ts';

const { signal } = new AbortController();

/** A kind that the product does not have: a ManagerCluster under another name, which is registered as "tin". */
const appliance = {
  ...SOURCE_KINDS.ManagerCluster,
  resource: { apiVersion: 'example.com/v1', kind: 'Appliance', plural: 'appliances' },
  getManagerName: () => 'tin',
  getSecretNames: () => ['login'],
};

function createObjectIndex(kinds, objects = []) {
  const stores = Object.fromEntries(Object.keys(kinds).map((kind) => [kind, new Store()]));
  for (const object of objects) stores[object.kind].set(object);
  const controllers = new Set(listControllerNames(Object.keys(kinds)));
  const settings = { kinds, controllers, selects: () => true, scyllaClusterMode: 'auto' };
  return new ObjectIndex({
    settings,
    stores,
    secrets: async () => undefined,
    isOperatorInstalled: () => false,
  });
}

const buildObject = (kind, name, spec) => ({
  kind,
  metadata: { namespace: 'db', name, uid: `uid-${name}` },
  spec,
});

test('an owner is covered only if its kind is in the list', (t) => {
  const owner = { kind: 'Appliance', namespace: 'db', name: 'prod', uid: 'u' };
  t.true(createObjectIndex({ ...SOURCE_KINDS, Appliance: appliance }).isInScope(owner));
  t.false(createObjectIndex(SOURCE_KINDS).isInScope(owner));
});

for (const kind of ['Orphans', 'Healthcheck', 'Managercluster']) {
  test(`an owner of the kind ${kind} is not covered, though --controllers has such a name`, (t) => {
    t.false(createObjectIndex(SOURCE_KINDS).isInScope({ kind, namespace: 'db', name: 'prod', uid: 'u' }));
  });
}

test('a kind that is added to the list is keyed and translated, together with its tasks', async (t) => {
  const cluster = buildObject('Appliance', 'prod', { host: 'node1', name: 'tin' });
  const task = buildObject('ManagerTask', 'weekly', {
    clusterRef: { kind: 'Appliance', name: 'prod' },
    repair: {},
  });
  const objectIndex = createObjectIndex({ ...SOURCE_KINDS, Appliance: appliance }, [cluster, task]);

  t.is(objectIndex.getKey(task), 'cluster:tin');
  t.deepEqual(objectIndex.getKeysUsingSecret('db/login'), ['cluster:tin']);
  const { desired } = await objectIndex.buildDesiredState('cluster:tin', signal);
  t.like(desired.desiredClusters, [
    { owner: { kind: 'Appliance' }, registration: { value: { host: 'node1' } }, tasks: [{ name: 'weekly' }] },
  ]);
});
