import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { cp, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { getErrorMessage } from '../../src/util/text.ts';
import { waitUntil } from '../wait.ts';
import { readEtcdContents, writeEtcdContents } from './etcd.ts';
import { type KubeEndpoint, sendRequest } from './http.ts';
import { findFreePort, LOOPBACK, ManagedProcess } from './process.ts';

type ProgramPaths = Readonly<Record<'etcd' | 'kube-apiserver', string>>;

export interface ControlPlaneOptions {
  readonly pickPort?: () => Promise<number>;
  /** Environment variables for etcd and kube-apiserver. */
  readonly serverEnv?: NodeJS.ProcessEnv;
}

const START_ATTEMPTS = 5;

const formatFlags = (values: Readonly<Record<string, string | number | boolean>>): string[] =>
  Object.entries(values).map(([name, value]) => `--${name}=${value}`);

/** A port is free when we pick it, but may be taken before the server binds it. */
async function retryOnPortConflict<T>(start: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await start();
    } catch (error) {
      if (attempt === START_ATTEMPTS || !getErrorMessage(error).includes('address already in use'))
        throw error;
    }
  }
}

/** One etcd and one kube-apiserver, bound to and advertised on loopback only. */
export class ControlPlane {
  readonly #programs: ProgramPaths;
  readonly #directory: string;
  readonly #pickPort: () => Promise<number>;
  readonly #env: NodeJS.ProcessEnv;
  readonly #token = randomUUID();
  #etcd: ManagedProcess | undefined;
  #apiServer: ManagedProcess | undefined;
  #etcdUrl = '';
  #port = 0;
  #isStopped = false;

  constructor(
    programs: ProgramPaths,
    directory: string,
    { pickPort = findFreePort, serverEnv = {} }: ControlPlaneOptions = {},
  ) {
    this.#programs = programs;
    this.#directory = directory;
    this.#pickPort = pickPort;
    this.#env = serverEnv;
  }

  async start(): Promise<KubeEndpoint> {
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    await writeFile(this.#getPath('service-account.key'), privateKey.export({ type: 'sec1', format: 'pem' }));
    await writeFile(this.#getPath('tokens.csv'), `${this.#token},admin,admin,system:masters\n`);
    await retryOnPortConflict(() => this.#startEtcd());
    return retryOnPortConflict(async () => {
      this.#port = await this.#pickPort();
      return this.#startApiServer();
    });
  }

  /** Kills kube-apiserver, then starts it on the same port with the same data and certificate. */
  async restart(): Promise<void> {
    await this.#apiServer?.kill();
    await retryOnPortConflict(() => this.#startApiServer());
  }

  /** Copies etcd's data. The returned function kills both servers, restores the copy, and restarts them. */
  async backUp(): Promise<() => Promise<void>> {
    const backupDirectory = this.#getPath(`etcd-${randomUUID()}`);
    const pid = Number(this.#etcd?.pid);
    // A stopped etcd does not modify its files, so the copy is crash-consistent.
    process.kill(pid, 'SIGSTOP');
    await cp(this.#getPath('etcd'), backupDirectory, { recursive: true }).finally(() =>
      process.kill(pid, 'SIGCONT'),
    );
    return async () => {
      await this.#apiServer?.kill();
      await this.#etcd?.kill();
      await retryOnPortConflict(() => this.#startEtcd(backupDirectory));
      await retryOnPortConflict(() => this.#startApiServer());
    };
  }

  /** Reads every stored object. The returned function reverts to them while both servers keep running. */
  async checkpoint(): Promise<() => Promise<void>> {
    const contents = await readEtcdContents(this.#etcdUrl);
    return () => writeEtcdContents(this.#etcdUrl, contents);
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.#apiServer?.kill();
    await this.#etcd?.kill();
  }

  #getPath(name: string): string {
    return join(this.#directory, name);
  }

  #spawn(program: keyof ProgramPaths, args: readonly string[], env?: NodeJS.ProcessEnv): ManagedProcess {
    if (this.#isStopped) throw new Error('the API server has been stopped');
    return new ManagedProcess(this.#programs[program], args, this.#getPath(`${program}.log`), {
      ...env,
      ...this.#env,
    });
  }

  async #waitForReady(child: ManagedProcess, isReady: () => Promise<boolean>): Promise<void> {
    try {
      await waitUntil(() => {
        if (!child.running) throw new Error('it exited');
        return isReady().catch(() => false);
      }, 'it to be ready');
    } catch (error) {
      throw new Error(`cannot start ${child.name}: ${getErrorMessage(error)}\n${child.readLogTail()}`, {
        cause: error,
      });
    }
  }

  async #startEtcd(backupDirectory?: string): Promise<void> {
    this.#etcdUrl = `http://${LOOPBACK}:${await this.#pickPort()}`;
    const peerUrl = `http://${LOOPBACK}:${await this.#pickPort()}`;
    await rm(this.#getPath('etcd'), { recursive: true, force: true });
    if (backupDirectory) await cp(backupDirectory, this.#getPath('etcd'), { recursive: true });
    const args = formatFlags({
      'data-dir': this.#getPath('etcd'),
      'listen-client-urls': this.#etcdUrl,
      'advertise-client-urls': this.#etcdUrl,
      'listen-peer-urls': peerUrl,
      'initial-advertise-peer-urls': peerUrl,
      'initial-cluster': `default=${peerUrl}`,
      // A single member still waits for the election timeout at startup.
      'heartbeat-interval': 50,
      'election-timeout': 250,
    });
    // Passed as environment variables, because etcd ignores an unknown variable but rejects an unknown flag.
    const env = {
      ETCD_UNSAFE_NO_FSYNC: 'true',
      ...(process.arch === 'arm64' && { ETCD_UNSUPPORTED_ARCH: 'arm64' }),
    };
    const etcd = (this.#etcd = this.#spawn('etcd', args, env));
    // Checks the log, not the port: after a port conflict, another etcd could respond there.
    await this.#waitForReady(etcd, async () =>
      (await readFile(this.#getPath('etcd.log'), 'utf8')).includes('ready to serve client requests'),
    );
  }

  async #startApiServer(): Promise<KubeEndpoint> {
    const url = `https://${LOOPBACK}:${this.#port}`;
    const args = formatFlags({
      'etcd-servers': this.#etcdUrl,
      'bind-address': LOOPBACK,
      'advertise-address': LOOPBACK,
      'secure-port': this.#port,
      // The Endpoints of the `kubernetes` Service may not contain a loopback address.
      'endpoint-reconciler-type': 'none',
      'service-cluster-ip-range': '10.0.0.0/24',
      'cert-dir': this.#getPath('certs'),
      'token-auth-file': this.#getPath('tokens.csv'),
      'authorization-mode': 'RBAC',
      'service-account-issuer': url,
      'service-account-key-file': this.#getPath('service-account.key'),
      'service-account-signing-key-file': this.#getPath('service-account.key'),
      // No controller runs here to create each namespace's default account.
      'disable-admission-plugins': 'ServiceAccount',
      profiling: false,
    });
    // Startup is dominated by allocation, so fewer garbage collections shorten it.
    this.#apiServer = this.#spawn('kube-apiserver', args, { GOGC: '200' });
    const endpoint = { url, token: this.#token, ca: '' };
    await this.#waitForReady(this.#apiServer, async () => {
      endpoint.ca = await readFile(this.#getPath('certs/apiserver.crt'), 'utf8');
      const isPathReady = async (path: string): Promise<boolean> =>
        (await sendRequest(endpoint, 'GET', path)).status === 200;
      return (await isPathReady('/readyz')) && isPathReady('/api/v1/namespaces/default');
    });
    return endpoint;
  }
}
