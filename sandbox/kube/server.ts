// A real etcd and kube-apiserver with RBAC on. No kubelet or controller runs: Pods never start, owner references
// collect nothing, ClusterRoles do not aggregate, and a deleted namespace stays Terminating.
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseAllDocuments, stringify } from 'yaml';
import { findTools, type ToolContext } from '../tools/find.ts';
import { runProgram } from '../tools/run.ts';
import { KUBERNETES } from '../tools/toolsets.ts';
import { waitUntil } from '../wait.ts';
import { ControlPlane, type ControlPlaneOptions } from './control-plane.ts';
import { createNewObjects } from './create.ts';
import { discoverResourceNames } from './discovery.ts';
import { type KubeEndpoint, type KubeResponse, sendRequest } from './http.ts';
import { createTempDirectory } from './process.ts';
import { buildScyllaClusterCrd } from './scyllacluster-crd.ts';

export interface KubeServer extends KubeEndpoint {
  /** The path of an administrator's kubeconfig. */
  readonly kubeconfig: string;
  readonly kubectlPath: string;
  /** As the administrator. A body that is not a string is sent as JSON, and a PATCH is a merge patch by default. */
  request<Body>(
    method: string,
    path: string,
    body?: unknown,
    contentType?: string,
  ): Promise<KubeResponse<Body>>;
  /** Runs kubectl as the administrator. Returns stdout, or rejects with kubectl's output. */
  kubectl(args: readonly string[], options?: { readonly input?: string }): Promise<string>;
  /** Like `kubectl apply`. CRDs go first, and are served by the time the other objects follow. */
  apply(manifests: string | object | readonly object[]): Promise<void>;
  /**
   * Writes a kubeconfig with a real token for `serviceAccount`, and returns its path. Creates the account and
   * `namespace` if missing.
   */
  createKubeconfig(namespace: string, serviceAccount: string): Promise<string>;
  /** Kills kube-apiserver and starts it again, with the same address, credentials and data. */
  restart(): Promise<void>;
  /** Copies etcd's data, and returns a function that restores the copy and restarts both servers. */
  backUp(): Promise<() => Promise<void>>;
  /** Reads every stored object, and returns a function that reverts to them without a restart. */
  checkpoint(): Promise<() => Promise<void>>;
  stop(): Promise<void>;
}

interface Crd {
  readonly kind: 'CustomResourceDefinition';
  readonly spec: { readonly group: string; readonly names: { readonly plural: string } };
}

/** Long enough for a demo that is left running. */
const TOKEN_SECONDS = 7 * 24 * 3600;

const isCrd = (object: object): object is Crd =>
  'kind' in object && object.kind === 'CustomResourceDefinition';

export function parseManifests(yaml: string): object[] {
  return parseAllDocuments(yaml).flatMap((document) => {
    if (document.errors[0]) throw document.errors[0];
    return (document.toJS() as object | null) ?? [];
  });
}

async function waitForDiscovery(endpoint: KubeEndpoint, { spec: { group, names } }: Crd): Promise<void> {
  const resource = `${names.plural}.${group}`;
  await waitUntil(
    async () => (await discoverResourceNames(endpoint)).has(resource),
    `${resource} to be served`,
  );
}

async function createCheckpoint(
  endpoint: KubeEndpoint,
  controlPlane: ControlPlane,
  directory: string,
): Promise<() => Promise<void>> {
  const resourceNames = await discoverResourceNames(endpoint);
  const revert = await controlPlane.checkpoint();
  return async () => {
    await revert();
    // kubectl's discovery cache.
    await rm(join(directory, '.kube'), { recursive: true, force: true });
    await waitUntil(
      async () => (await discoverResourceNames(endpoint)).symmetricDifference(resourceNames).size === 0,
      'discovery to list the resources of the checkpoint',
    );
  };
}

async function writeKubeconfig(
  path: string,
  { url, ca, token }: KubeEndpoint,
  namespace?: string,
): Promise<string> {
  const name = 'sandbox';
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server: url, 'certificate-authority-data': btoa(ca) } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    'current-context': name,
  };
  await writeFile(path, stringify(config), { mode: 0o600 });
  return path;
}

async function createClient(
  endpoint: KubeEndpoint,
  directory: string,
  kubectlPath: string,
): Promise<Omit<KubeServer, 'restart' | 'backUp' | 'checkpoint' | 'stop'>> {
  const kubeconfig = await writeKubeconfig(join(directory, 'kubeconfig'), endpoint);

  const request: KubeServer['request'] = (method, path, body, contentType) =>
    sendRequest(endpoint, method, path, body, {
      'content-type':
        contentType ?? (method === 'PATCH' ? 'application/merge-patch+json' : 'application/json'),
    });

  const kubectl: KubeServer['kubectl'] = (args, { input } = {}) =>
    runProgram(kubectlPath, args, {
      input,
      env: { PATH: process.env.PATH, HOME: directory, KUBECONFIG: kubeconfig },
    });

  const createIfAbsent = async <Body>(path: string, object: object): Promise<Body> => {
    const { status, body } = await request<Body>('POST', path, object);
    if (status === 201 || status === 409) return body;
    throw new Error(`POST ${path} answered ${status}: ${JSON.stringify(body)}`);
  };

  const applyAll = async (items: readonly object[]): Promise<void> => {
    const input = (await createNewObjects(endpoint, items)).map((item) => JSON.stringify(item)).join('\n');
    if (input) await kubectl(['apply', '--filename=-'], { input });
  };

  const crd = buildScyllaClusterCrd() as Crd;
  await createIfAbsent('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', crd);
  await waitForDiscovery(endpoint, crd);

  return {
    ...endpoint,
    kubeconfig,
    kubectlPath,
    request,
    kubectl,
    async apply(manifests) {
      const objects = typeof manifests === 'string' ? parseManifests(manifests) : [manifests].flat();
      const crds = objects.filter(isCrd);
      await applyAll(crds);
      for (const definition of crds) await waitForDiscovery(endpoint, definition);
      await applyAll(objects.filter((object) => !isCrd(object)));
    },
    async createKubeconfig(namespace, serviceAccount) {
      const accounts = `/api/v1/namespaces/${namespace}/serviceaccounts`;
      await createIfAbsent('/api/v1/namespaces', { metadata: { name: namespace } });
      await createIfAbsent(accounts, { metadata: { name: serviceAccount } });
      const { status } = await createIfAbsent<{ status: { token: string } }>(
        `${accounts}/${serviceAccount}/token`,
        {
          spec: { expirationSeconds: TOKEN_SECONDS },
        },
      );
      const path = join(directory, `kubeconfig_${namespace}_${serviceAccount}`);
      return writeKubeconfig(path, { ...endpoint, token: status.token }, namespace);
    },
  };
}

export interface KubeServerOptions extends Partial<ToolContext>, ControlPlaneOptions {
  /** The path of a kube-apiserver to run in place of the usual one. */
  readonly apiServer?: string;
}

export async function startKubeServer(options: KubeServerOptions = {}): Promise<KubeServer> {
  const programs = await findTools(KUBERNETES, options);
  const apiServer = options.apiServer ?? programs['kube-apiserver'];
  const tempDirectory = createTempDirectory();
  const controlPlane = new ControlPlane(
    { ...programs, 'kube-apiserver': apiServer },
    tempDirectory.path,
    options,
  );
  const stop = async (): Promise<void> => {
    await controlPlane.stop();
    await tempDirectory.remove();
  };
  try {
    const client = await createClient(await controlPlane.start(), tempDirectory.path, programs.kubectl);
    return {
      ...client,
      restart: () => controlPlane.restart(),
      backUp: () => controlPlane.backUp(),
      checkpoint: () => createCheckpoint(client, controlPlane, tempDirectory.path),
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
