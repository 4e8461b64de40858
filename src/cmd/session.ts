/** A subcommand's connections. Each is created lazily, so that a command needs access only to what it uses. */
import { lookup } from 'node:dns/promises';
import { createClientset } from '../clientset/clientset.ts';
import type { Clientset } from '../clientset/types.ts';
import { type Leadership, readLeadership } from '../fleet/leadership.ts';
import { ManagerClient } from '../managerclient/client.ts';
import { createServiceProxy, type ManagerTransport, parseServiceUrl } from '../managerclient/transport.ts';
import type { Logger } from '../util/log.ts';
import { getErrorMessage } from '../util/text.ts';
import { getProxyFromEnv, getUrlHost } from '../util/url.ts';
import { CommandError, type CommandInvocation, type Io } from './command.ts';
import type { Flags, FlagValues } from './flag.ts';
import type { connectionFlags } from './options/client.ts';
import {
  kubernetesOptions,
  type KubeTarget,
  type KubeTargets,
  loggingOptions,
  managerOptions,
} from './options/connection.ts';

type ConnectionValues = FlagValues<typeof connectionFlags>;
type ConnectionContext = Pick<Io, 'env' | 'clock' | 'signal' | 'inheritedStreams'> & { readonly log: Logger };

/** All network access of a session. */
export interface NetworkConnector {
  kube(values: ConnectionValues, context: ConnectionContext): Promise<KubeTargets>;
  manager(values: ConnectionValues, context: ConnectionContext): Promise<ManagerTransport>;
  canResolveHost(host: string): Promise<boolean>;
}

const systemNetwork: NetworkConnector = {
  kube: (values, context) => kubernetesOptions.complete(values, context),
  manager: async (values, context) => (await managerOptions.complete(values, context)).transport,
  canResolveHost: (host) => lookup(host).then(Boolean, () => false),
};

export interface KubeClients {
  /** The API server that stores the watched objects. */
  readonly watched: Clientset;
  /** The API server that stores the daemon's state ConfigMap. */
  readonly local: Clientset;
  readonly remoteServer: string | undefined;
  /** The namespace that kubectl would use for an object without one. */
  readonly defaultNamespace: string;
}

export class Session {
  readonly #flags: ConnectionValues;
  readonly #context: ConnectionContext;
  readonly #network: NetworkConnector;
  readonly #openTransports: { close(): void }[] = [];
  #targets: Promise<KubeTargets> | undefined;
  #transport: Promise<ManagerTransport> | undefined;

  constructor(flags: ConnectionValues, io: Io, network: NetworkConnector) {
    this.#flags = flags;
    const { env, clock, signal, inheritedStreams } = io;
    this.#context = { env, clock, signal, inheritedStreams, log: loggingOptions.complete(flags, io) };
    this.#network = network;
  }

  async getKubeClients(): Promise<KubeClients> {
    const { local, remote } = await this.#getKubeTargets();
    const { clock } = this.#context;
    const buildClientset = ({ transport, qps, burst }: KubeTarget): Clientset =>
      createClientset(transport, {
        qps,
        burst,
        clock,
        requestTimeout: this.#flags['request-timeout'] || undefined,
      });
    const localClientset = buildClientset(local);
    return {
      watched: remote ? buildClientset(remote) : localClientset,
      local: localClientset,
      remoteServer: remote?.server,
      defaultNamespace: this.#flags.namespace ?? (remote ?? local).namespace ?? 'default',
    };
  }

  async createManagerClient(listTimeout?: number): Promise<ManagerClient> {
    const transport = await (this.#transport ??= this.#connectToManager());
    const timeout = this.#flags['request-timeout'] || this.#flags['manager-timeout'];
    const writeTimeout = this.#flags['manager-write-timeout'];
    return new ManagerClient({ transport, timeout, writeTimeout, listTimeout, clock: this.#context.clock });
  }

  readonly readLeadership = async (signal: AbortSignal): Promise<Leadership[]> => {
    const scope = { namespace: this.#flags['controller-namespace'], shard: undefined };
    return readLeadership((await this.getKubeClients()).local, scope, { clock: this.#context.clock, signal });
  };

  close(): void {
    for (const transport of this.#openTransports) transport.close();
  }

  async #connectToManager(): Promise<ManagerTransport> {
    const transport =
      (await this.#createProxyTransport()) ?? (await this.#network.manager(this.#flags, this.#context));
    this.#openTransports.push(transport);
    return transport;
  }

  #getKubeTargets(): Promise<KubeTargets> {
    return (this.#targets ??= this.#network.kube(this.#flags, this.#context).then((targets) => {
      this.#openTransports.push(
        targets.local.transport,
        ...(targets.remote ? [targets.remote.transport] : []),
      );
      return targets;
    }));
  }

  /**
   * Outside the Kubernetes cluster, Manager's Service name does not resolve. Requests then go through the API server's
   * service proxy.
   */
  async #createProxyTransport(): Promise<ManagerTransport | undefined> {
    const flags = this.#flags;
    const url = new URL(flags['manager-url']);
    const service = parseServiceUrl(url, flags['controller-namespace']);
    // Behind an HTTP proxy the name need not resolve here, because the proxy resolves it.
    if (
      !service ||
      getProxyFromEnv(url, this.#context.env) ||
      (await this.#network.canResolveHost(getUrlHost(url)))
    )
      return undefined;

    const createProxyError = (explanation: string): CommandError =>
      new CommandError([
        `${getUrlHost(url)} does not resolve, and the API server's service proxy ${explanation}. Give a --manager-url that can be reached from here`,
      ]);
    if (flags['manager-ca-file'] || flags['manager-cert-file'] || url.username)
      throw createProxyError("can neither check Manager's certificate nor present credentials to it");
    const { local } = await this.#getKubeTargets().catch((error: unknown) => {
      throw createProxyError(`is unreachable: ${getErrorMessage(error)}`);
    });
    this.#context.log.debug("Reaching Manager through the API server's service proxy", {
      path: service.path,
    });
    return createServiceProxy(local.transport, service);
  }
}

/** Returns a command's `run`, which calls `handler` with a session and then closes that session. */
export function withSession<F extends Flags>(
  handler: (invocation: CommandInvocation<F>, io: Io, session: Session) => Promise<number>,
): (
  invocation: CommandInvocation<F> & { flags: ConnectionValues },
  io: Io,
  network?: NetworkConnector,
) => Promise<number> {
  return async (invocation, io, network = systemNetwork) => {
    const session = new Session(invocation.flags, io, network);
    try {
      return await handler(invocation, io, session);
    } finally {
      session.close();
    }
  };
}
