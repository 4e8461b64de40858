import test from 'ava';
import { resolveRateLimit } from '../../src/cmd/options/connection.ts';
import { ManagerClient } from '../../src/managerclient/client.ts';
import { createServiceProxy, parseServiceUrl } from '../../src/managerclient/transport.ts';
import { SECOND } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { World } from '../world/world.ts';

const PREFIX = '/api/v1/namespaces/scylla-manager/services/http:scylla-manager:80/proxy';
const buildResponse = (status, body, headers = {}) => ({ status, headers, body: [Buffer.from(body)] });

/** An API server whose one Service is the simulator. */
function createMockApiServer(world) {
  const rest = world.kube.createTransport();
  return {
    close: () => rest.close(),
    async send(request, signal) {
      if (!request.path.includes('/services/')) return rest.send(request, signal);
      if (!request.path.startsWith(PREFIX))
        return buildResponse(404, '{"kind":"Status","message":"services not found"}');
      const { status, body, location } = await world.manager.send(
        { ...request, path: request.path.slice(PREFIX.length) },
        signal,
      );
      return buildResponse(status, body ?? '', { location: location && PREFIX + location });
    },
  };
}

const buildOutOfClusterOptions = (world) => ({
  network: {
    canResolveHost: async () => false,
    manager: () => Promise.reject(new Error('dialled Manager directly')),
    kube: async () => ({ local: { transport: createMockApiServer(world), ...resolveRateLimit(-1, 0) } }),
  },
});

test('only a host that could be a Service has a proxy path', (t) => {
  const getProxyPath = (url) =>
    parseServiceUrl(new URL(url), 'home')?.path.replace('/api/v1/namespaces/', '');
  t.is(getProxyPath('http://sm/api/v1/'), 'home/services/http:sm:80/proxy/api/v1');
  t.is(getProxyPath('https://sm.ops/api/v1'), 'ops/services/https:sm:443/proxy/api/v1');
  t.is(getProxyPath('http://sm.ops.svc.cluster.local:5080/api/v1'), 'ops/services/http:sm:5080/proxy/api/v1');
  for (const host of ['localhost', '127.0.0.1', '[::1]', 'sm.example.com'])
    t.is(getProxyPath(`http://${host}/api/v1`), undefined);
});

test('a name that does not resolve is reached through the API server', async (t) => {
  const world = new World(t);
  world.sctool.addTask(world.sctool.addCluster('legacy'), 'manual');
  for (const command of ['status', 'plan', 'import']) {
    const direct = await runCommand(world, command);
    t.like(await runCommand(world, command, buildOutOfClusterOptions(world)), {
      code: 0,
      stdout: direct.stdout,
    });
  }
  const elsewhere = await runCommand(
    world,
    'status --controller-namespace other',
    buildOutOfClusterOptions(world),
  );
  t.regex(
    elsewhere.stderr,
    /service proxy to other\/scylla-manager: services not found; check --controller-namespace/,
  );
});

test('the proxy never stands in for an HTTP proxy, an address or TLS files', async (t) => {
  const world = new World(t);
  const getStderr = async (flags, more = {}) =>
    (await runCommand(world, `import${flags}`, { ...buildOutOfClusterOptions(world), ...more })).stderr;
  t.regex(await getStderr('', { env: { HTTP_PROXY: 'http://127.0.0.1:1' } }), /dialled Manager directly/);
  t.regex(await getStderr(' --manager-url http://127.0.0.1:1/api/v1'), /dialled Manager directly/);
  t.regex(await getStderr(' --manager-url https://sm/api/v1 --manager-ca-file ca.crt'), /can neither check/);
  const network = {
    ...buildOutOfClusterOptions(world).network,
    kube: () => Promise.reject(new Error('no kubeconfig')),
  };
  t.regex(await getStderr('', { network }), /scylla-manager does not resolve.*no kubeconfig.*--manager-url/);
});

test("Manager's Location and errors pass through, and the API server's are told apart", async (t) => {
  const world = new World(t);
  const { signal } = new AbortController();
  const service = parseServiceUrl(new URL('http://scylla-manager/api/v1'), 'scylla-manager');
  const createClient = (apiServer) =>
    new ManagerClient({
      transport: createServiceProxy(apiServer, service),
      clock: world.clock,
      timeout: SECOND,
      writeTimeout: SECOND,
    });
  const client = createClient(createMockApiServer(world));
  const id = await client.createCluster({ name: 'a', host: '192.0.2.1', credentials: {} }, signal);
  t.is(id, world.sctool.getCluster('a').id);
  t.like(
    await t.throwsAsync(client.createCluster({ name: 'a', host: '192.0.2.1', credentials: {} }, signal)),
    {
      failure: 'rejected',
    },
  );
  await client.forCluster(id).delete(signal);
  t.like(await t.throwsAsync(client.forCluster(id).get(signal)), { failure: 'notFound' });

  for (const [status, failure] of [
    [403, 'notSent'],
    [404, 'notSent'],
    [503, 'indeterminate'],
  ]) {
    const refusing = {
      send: async () => buildResponse(status, '{"kind":"Status","message":"get resource: no"}'),
    };
    t.like(await t.throwsAsync(createClient(refusing).forCluster(id).get(signal)), { failure });
  }
});
