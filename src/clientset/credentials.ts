/**
 * The connection settings for one API server, from a kubeconfig or the pod's service account, and the cache of its
 * credentials.
 */
import type { SecureContext } from 'node:tls';
import { type Clock, onAbort, runWithTimeout } from '../util/clock.ts';
import type { Logger } from '../util/log.ts';
import { readTextFile } from '../util/text-file.ts';
import { getErrorMessage } from '../util/text.ts';
import { MINUTE } from '../util/time.ts';
import { buildTlsMaterial, type PemBundle, type TlsMaterial } from '../util/tls-files.ts';
import type { Env } from '../util/url.ts';

/** Returns the trimmed text of `file`, or the last valid text. `description` names it in errors. */
export type ReadCredential = (description: string, file: string) => Promise<string>;

type StaticCredentials = Partial<PemBundle> & { readonly authorization?: string };

export interface ExpiringCredentials extends StaticCredentials {
  /** On the wall clock. */
  readonly expiresAt: number;
}

export interface CredentialProvider {
  /** Reads the inline and file-based credentials. */
  readonly readStatic: (read: ReadCredential) => Promise<StaticCredentials>;
  /** Requests credentials from an exec plugin or an OIDC issuer. */
  readonly issue?: (
    staticCredentials: StaticCredentials,
    signal: AbortSignal,
  ) => Promise<ExpiringCredentials>;
}

export interface ClientConfig {
  readonly server: URL;
  readonly namespace?: string;
  readonly insecure?: boolean;
  readonly serverName?: string;
  readonly proxy?: URL;
  readonly credentialProvider: CredentialProvider;
  /** The provider returns no user credentials. */
  readonly anonymous?: boolean;
  /** The `Impersonate-*` headers to send, by their names in lower case. */
  readonly impersonation?: Readonly<Record<string, readonly string[]>>;
}

export const REREAD_PERIOD = MINUTE;
export const PLUGIN_TIMEOUT = MINUTE;

export interface Credential {
  readonly authorization: string | undefined;
  /** The same object for as long as the certificates stay the same. */
  readonly tls: SecureContext;
}

/** The standard streams of a command, which a credential plugin inherits. The daemon shares none. */
export interface InheritedStreams {
  readonly isStdinTerminal: boolean;
  readonly isStderrTerminal: boolean;
}

export interface CredentialSettings {
  readonly inheritedStreams?: InheritedStreams;
  readonly env: Env;
  readonly clock: Clock;
  readonly log: Logger;
}

/** Whether a user may be there to log in, which takes as long as they need. */
export const hasTerminal = ({ inheritedStreams: streams }: CredentialSettings): boolean =>
  streams !== undefined && (streams.isStdinTerminal || streams.isStderrTerminal);

const PEM_NAMES = {
  ca: 'the Kubernetes certificate authority',
  cert: 'the Kubernetes client certificate',
  key: 'the Kubernetes client key',
};

/**
 * Caches credentials, so that a request normally needs no I/O or parsing. Files are reread every minute, and a plugin
 * or issuer is called again at expiry; a 401 triggers both immediately. After the first successful read, a missing,
 * empty or partially replaced file leaves the last valid value in use.
 */
export class CredentialCache {
  readonly #provider: CredentialProvider;
  readonly #settings: CredentialSettings;
  readonly #closed = new AbortController();
  readonly #lastRead = new Map<string, string>();
  #tls: TlsMaterial | undefined;
  #issued: ExpiringCredentials | undefined;
  #current: Credential | undefined;
  #rereadAt = 0;
  /** Shared by all callers, so only one plugin runs at a time. */
  #loading: Promise<Credential> | undefined;

  constructor(provider: CredentialProvider, settings: CredentialSettings) {
    this.#provider = provider;
    this.#settings = settings;
  }

  /** Throws if a credential file is invalid. The plugin, which may be slow, runs at the first request. */
  async check(): Promise<void> {
    this.#getTlsContext(await this.#provider.readStatic(this.#read));
  }

  /** An abort of `signal` does not cancel the load for other callers. */
  get(signal: AbortSignal): Credential | Promise<Credential> {
    if (this.#current && this.#settings.clock.monotonic() < this.#rereadAt && !this.#isRenewalDue()) {
      return this.#current;
    }
    const loading = (this.#loading ??= this.#load().finally(() => (this.#loading = undefined)));
    return new Promise((resolve, reject) => {
      const stopListening = onAbort(signal, () => reject(signal.reason as Error));
      loading.then(resolve, reject).finally(stopListening).catch(reject);
    });
  }

  /** Many requests may get a 401 together. Only the first call, whose `credential` is still current, has an effect. */
  invalidate(credential: Credential): void {
    if (credential === this.#current) this.#current = this.#issued = undefined;
  }

  close(): void {
    this.#closed.abort(new Error('the connection is closed'));
  }

  #isRenewalDue(): boolean {
    return !!this.#provider.issue && this.#settings.clock.now() >= (this.#issued?.expiresAt ?? -Infinity);
  }

  async #load(): Promise<Credential> {
    const { clock } = this.#settings;
    const { readStatic, issue } = this.#provider;
    this.#current = undefined;
    const staticCredentials = await readStatic(this.#read);
    if (issue && this.#isRenewalDue())
      this.#issued = await runWithTimeout(
        clock,
        hasTerminal(this.#settings) ? Infinity : PLUGIN_TIMEOUT,
        this.#closed.signal,
        (signal) => issue(staticCredentials, signal),
      );
    const merged = { ...staticCredentials, ...this.#issued };
    this.#rereadAt = clock.monotonic() + REREAD_PERIOD;
    return (this.#current = { authorization: merged.authorization, tls: this.#getTlsContext(merged) });
  }

  readonly #read: ReadCredential = async (description, file) => {
    try {
      const text = (await readTextFile(file)).trim();
      if (!text) throw new Error('the file is empty');
      this.#lastRead.set(file, text);
      return text;
    } catch (error) {
      const problem = `cannot read the Kubernetes ${description} from ${file}: ${getErrorMessage(error)}`;
      const last = this.#lastRead.get(file);
      if (!last) throw new Error(problem, { cause: error });
      this.#settings.log.warn('Keeping the last valid Kubernetes credentials', { error: problem });
      return last;
    }
  };

  #getTlsContext({ ca, cert, key }: StaticCredentials): SecureContext {
    try {
      this.#tls = buildTlsMaterial({ ca, cert, key }, PEM_NAMES, this.#tls);
    } catch (error) {
      // A plugin's output is never partially replaced, and the previous credentials have expired.
      if (!this.#tls || this.#issued?.cert) {
        this.#issued = undefined;
        throw error;
      }
      this.#settings.log.warn('Keeping the last valid Kubernetes credentials', {
        error: getErrorMessage(error),
      });
    }
    return this.#tls.context;
  }
}
