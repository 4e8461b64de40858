import test from 'ava';
import { runCommandLine } from '../../src/cmd/cli.ts';
import { NameResolver } from '../../src/cmd/name-resolver.ts';
import { clientOptionGroups, clusterFlags } from '../../src/cmd/options/client.ts';
import { resolveRateLimit } from '../../src/cmd/options/connection.ts';
import { withSession } from '../../src/cmd/session.ts';
import { createCapturedOutput } from '../cmd/io.ts';
import { World } from '../world/world.ts';

/** Runs a command that prints the kind of the cluster that it opened, and its ID in Manager. */
async function runOpenCommand(world, ...argv) {
  const run = withSession(async ({ args, flags }, io, session) => {
    const { object, plannedState } = await new NameResolver(flags, io, session).openCluster(args[0]);
    io.stdout.write(`${object.kind} ${plannedState.input.observed.cluster.id}`);
    return 0;
  });
  const network = {
    kube: async () => ({
      local: { transport: world.kube.createTransport(), server: 'memory', ...resolveRateLimit(-1, 0) },
    }),
    manager: async () => world.manager.createTransport(),
    canResolveHost: async () => true,
  };
  const command = {
    name: 'open',
    flags: clusterFlags,
    optionGroups: clientOptionGroups,
    positional: { name: 'CLUSTER', help: '' },
    load: async () => ({ run: (invocation, io) => run(invocation, io, network) }),
  };
  const out = createCapturedOutput();
  const io = { stdout: out, stderr: out, env: {}, clock: world.clock, signal: new AbortController().signal };
  await runCommandLine(['open', ...argv], io, undefined, [command]);
  return out.text.trim();
}

async function startFleet(t) {
  const world = new World(t);
  world.putScyllaCluster('orders');
  world.putScyllaCluster('orders', {}, { namespace: 'staging' });
  world.putScyllaCluster('users');
  world.putManagerCluster('users', { name: 'users-on-vms' });
  await (await world.start()).stop();
  return world;
}

test("only the named cluster's tasks and its namespace's objects are read", async (t) => {
  const world = await startFleet(t);
  const { id } = world.sctool.getCluster('db/orders');
  const [manager, kube] = [[], []];
  world.manager.onRequest(({ path }) => void manager.push(path));
  world.kube.onRequest(({ path }) => void kube.push(path));
  t.is(await runOpenCommand(world, '-n', 'db', 'orders'), `ScyllaCluster ${id}`);
  t.deepEqual([...new Set(manager.flatMap((path) => /\/cluster\/([^/?]+)/.exec(path)?.[1] ?? []))], [id]);
  const lists = kube.filter((path) => path.includes('/scyllaclusters'));
  t.true(lists.length > 0 && lists.every((path) => path.includes('/namespaces/db/')), lists.join());
});

test('a name that two kinds share needs its kind', async (t) => {
  const world = await startFleet(t);
  t.is(
    await runOpenCommand(world, '-n', 'db', 'users'),
    'Error: "users" names several clusters; say ScyllaCluster/users or ManagerCluster/users',
  );
  t.is(
    await runOpenCommand(world, '-n', 'db', 'managercluster/users'),
    `ManagerCluster ${world.sctool.getCluster('users-on-vms').id}`,
  );
});

test('a cluster is also found by namespace/name, and by its name or ID in Manager', async (t) => {
  const world = await startFleet(t);
  const { id } = world.sctool.getCluster('users-on-vms');
  for (const name of ['users-on-vms', id])
    t.is(await runOpenCommand(world, '-n', 'db', name), `ManagerCluster ${id}`);
  t.is(
    await runOpenCommand(world, '-n', 'db', 'db/orders'),
    await runOpenCommand(world, '-n', 'db', 'orders'),
  );
  t.regex(await runOpenCommand(world, '-n', 'db', 'db/users'), /names several clusters/);
  t.regex(await runOpenCommand(world, '-n', 'other', id), /no cluster/);
});

test('a cluster that is not there is named, with the namespace that was searched', async (t) => {
  const world = await startFleet(t);
  t.is(
    await runOpenCommand(world, '-n', 'db', 'order'),
    'Error: there is no cluster "order" in namespace db; did you mean orders?',
  );
  t.is(
    await runOpenCommand(world, 'orders'),
    'Error: there is no cluster "orders" in namespace default; did you mean db/orders?',
  );
});
