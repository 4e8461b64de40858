import test from 'ava';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { serveSimulator } from '../../sandbox/manager/server.ts';
import { ManagerSimulator } from '../../sandbox/manager/simulator.ts';
import { createAuthority } from '../helpers/certs.ts';
import { assertManagerError, CLUSTER, createClient, signal, TASK } from './harness.ts';

const authority = createAuthority();
const { certFile, keyFile } = authority.issue('controller');
const mutual = { ...authority.issue('manager'), ca: authority.cert, requestCert: true };

const intermediate = authority.intermediate('intermediate');

const ROUTES = {
  HTTP: { reach: ({ url }) => [url] },
  TLS: { tls: mutual, reach: ({ url }) => [url, { caFile: authority.certFile, certFile, keyFile }] },
  'TLS with an intermediate CA': {
    tls: intermediate.issue('manager'),
    reach: ({ url }) => [url, { caFile: intermediate.certFile }],
  },
  HTTP_PROXY: {
    reach: ({ port }) => ['http://scylla-manager/api/v1', { env: { HTTP_PROXY: `127.0.0.1:${port}` } }],
  },
};

for (const [name, { tls, reach: getConnectionArguments }] of Object.entries(ROUTES)) {
  test(`every call works on the simulator over ${name}`, async (t) => {
    const clock = new FakeClock();
    const simulator = new ManagerSimulator({ clock, runDuration: Infinity });
    const server = await serveSimulator(simulator, { tls });
    t.teardown(() => server.close());
    const { client } = await createClient(t, ...getConnectionArguments(server));
    const listBackups = async () => (await client.forCluster(id).listTasks(signal)).tasks;

    t.is(await client.getVersion(signal), '3.14.1');
    t.deepEqual(await client.listClusters(signal), []);
    const id = await client.createCluster(
      { ...CLUSTER, credentials: { cql: { pair: ['me', 'hunter2'] } } },
      signal,
    );
    await assertManagerError(t, client.createCluster(CLUSTER, signal), 'rejected');
    t.deepEqual(await listBackups(), []);
    await client.forCluster(id).update({ ...CLUSTER, port: 10002 }, signal);
    t.like(await client.forCluster(id).get(signal), { id, port: 10002, authToken: CLUSTER.authToken });
    t.like(await client.listClusters(signal), [{ id, credentials: { cql: true } }]);
    await client.forCluster(id).deleteCredentials('cql', signal);
    t.like(await client.listClusters(signal), [{ id, credentials: { cql: false } }]);
    t.deepEqual(
      (await client.forCluster(id).listNodes(signal)).map(({ status }) => status),
      ['UN', 'UN', 'UN'],
    );

    const ref = {
      clusterId: id,
      type: 'backup',
      id: await client.forCluster(id).createTask(TASK, signal),
    };
    await assertManagerError(t, client.forCluster(id).createTask(TASK, signal), 'rejected', /already used/);
    await client.forCluster(id).updateTask(ref, { ...TASK, name: 'renamed' }, signal);
    t.like(await listBackups(), [
      { id: ref.id, name: 'renamed', enabled: true, properties: TASK.properties },
    ]);
    t.deepEqual(await client.forCluster(id).listRuns(ref, 1, signal), []);
    t.is((await client.forCluster(id).getProgress(ref, undefined, signal)).run.status, 'NEW');
    await client.forCluster(id).startTask(ref, signal);
    await clock.advance(1000);
    const [run] = await client.forCluster(id).listRuns(ref, 1, signal);
    t.like(await client.forCluster(id).getProgress(ref, run.id, signal), {
      run: { id: run.id, status: 'RUNNING' },
    });

    await client.forCluster(id).setSuspended(true, signal);
    t.true(await client.forCluster(id).isSuspended(signal));
    t.falsy(await client.forCluster(id).getAllowedTaskType(signal));
    await assertManagerError(t, client.forCluster(id).startTask(ref, signal), 'rejected', /suspended/);
    await client.forCluster(id).setSuspended(false, signal);
    await clock.advance(1000);
    t.like(await listBackups(), [{ state: 'RUNNING' }]);
    await client.forCluster(id).stopTask(ref, true, signal);
    await clock.advance(60_000);
    t.like(await listBackups(), [{ state: 'STOPPED', enabled: false }]);

    await client.forCluster(id).deleteTask(ref, signal);
    await client.forCluster(id).deleteTask(ref, signal);
    await assertManagerError(t, client.forCluster(id).startTask(ref, signal), 'notFound');
    await client.forCluster(id).delete(signal);
    await assertManagerError(t, client.forCluster(id).listTasks(signal), 'notFound');
  });
}
