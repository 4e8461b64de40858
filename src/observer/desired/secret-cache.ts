/**
 * Caches Secrets so that memory use is independent of unrelated ones. The operator's Secrets are cached with only their
 * token key. For the others only metadata is watched, and the data is fetched on first use.
 */
import { getIfExists, hasStatusCode } from '../../clientset/api-error.ts';
import { type Clientset, type Secret, SECRETS } from '../../clientset/types.ts';
import type { InformerFactory } from '../../informers/factory.ts';
import type { Informer } from '../../informers/informer.ts';
import { listOnce } from '../../informers/pager.ts';
import { getObjectKey } from '../../informers/store.ts';
import type { Clock } from '../../util/clock.ts';

export const AGENT_TOKEN_KEY = 'auth-token.yaml';
const MANAGED_BY = 'app.kubernetes.io/managed-by';
const OPERATOR_SECRET_SELECTOR = `${MANAGED_BY}=scylla-operator`;
/** `kubectl apply` copies a Secret's data into an annotation, so even a page of metadata can be large. */
const PAGE_SIZE = 100;

/** Undefined if there is no such Secret. Its data holds at least `keys`, if the Secret does. */
export type SecretLookup = (
  namespace: string,
  name: string,
  keys: readonly string[],
  signal: AbortSignal,
) => Promise<Secret | undefined>;

export function createLiveSecretLookup(kube: Clientset): SecretLookup {
  const client = kube.resource(SECRETS);
  return (namespace, name, _keys, signal) => getIfExists(client, { namespace, name }, signal);
}

function trimSecret({ metadata: { name, namespace, uid, resourceVersion }, data }: Secret): Secret {
  const token = data?.[AGENT_TOKEN_KEY];
  const metadata = { name, namespace, uid, resourceVersion };
  return token === undefined ? { metadata } : { metadata, data: { [AGENT_TOKEN_KEY]: token } };
}

const hasKeys = ({ data }: Secret, keys: readonly string[]): boolean =>
  keys.every((key) => data?.[key] !== undefined);

export class SecretCache {
  readonly #informers: readonly Informer<Secret>[];
  readonly #liveLookup: SecretLookup;
  /** Keyed by the cached object, so an entry is released when its Secret changes. */
  readonly #fetchedSecrets = new WeakMap<Secret, Secret>();

  constructor(factory: InformerFactory, kube: Clientset, namespace: string | undefined) {
    this.#liveLookup = createLiveSecretLookup(kube);
    this.#informers = [
      { namespace, labelSelector: OPERATOR_SECRET_SELECTOR },
      { namespace, labelSelector: `${MANAGED_BY}!=scylla-operator`, metadataOnly: true },
    ].map((selection) =>
      factory.getInformer(SECRETS, { selection, transform: trimSecret, pageSize: PAGE_SIZE }),
    );
  }

  /** `listener` gets the Secret's `namespace/name`. */
  onChange(listener: (secret: string) => void): void {
    const notifyListener = (secret: Secret): void => listener(getObjectKey(secret));
    for (const informer of this.#informers) {
      informer.addHandler({
        add: notifyListener,
        delete: notifyListener,
        update: (old, secret) => old !== secret && notifyListener(secret),
      });
    }
  }

  /**
   * A cache miss is trusted without a request: if the cache is stale, the Secret's add event triggers another
   * reconcile.
   */
  readonly lookup: SecretLookup = async (namespace, name, keys, signal) => {
    const cached = this.#informers.map(({ store }) => store.get(namespace, name)).find(Boolean);
    if (!cached || hasKeys(cached, keys)) return cached;
    const fetchedSecret = this.#fetchedSecrets.get(cached);
    if (fetchedSecret) return fetchedSecret;
    const live = await this.#liveLookup(namespace, name, keys, signal);
    if (!live) return undefined;
    const secret = { metadata: trimSecret(live).metadata, data: live.data };
    this.#fetchedSecrets.set(cached, secret);
    return secret;
  };
}

/**
 * Listing the operator's Secrets also returns its certificates, so up to this many tokens are cheaper to get
 * individually.
 */
const LIST_THRESHOLD = 20;

export interface ListedSecretReader {
  readonly lookup: SecretLookup;
  /** The namespaces in which reading a Secret returned 403. */
  readonly forbiddenNamespaces: ReadonlySet<string>;
}

/** For a command's one pass over a fleet: the operator's Secrets are listed once, and the others read on demand. */
export function createListedSecretReader(
  kube: Clientset,
  namespace: string | undefined,
  clock: Clock,
): ListedSecretReader {
  const lookUpLiveSecret = createLiveSecretLookup(kube);
  const forbiddenNamespaces = new Set<string>();
  let tokenLookupCount = 0;
  let listedSecrets: Promise<ReadonlyMap<string, Secret>> | undefined;

  async function listOperatorSecrets(signal: AbortSignal): Promise<ReadonlyMap<string, Secret>> {
    const selection = { namespace, labelSelector: OPERATOR_SECRET_SELECTOR };
    // The user may have permission to get Secrets but not to list them.
    const secrets = await listOnce(
      kube.resource(SECRETS),
      { selection, prepare: trimSecret, clock },
      signal,
    ).catch(() => []);
    return new Map(secrets.map((secret) => [getObjectKey(secret), secret]));
  }

  return {
    forbiddenNamespaces,
    async lookup(namespace, name, keys, signal) {
      if (keys.includes(AGENT_TOKEN_KEY) && ++tokenLookupCount > LIST_THRESHOLD)
        listedSecrets ??= listOperatorSecrets(signal);
      const listed = (await listedSecrets)?.get(`${namespace}/${name}`);
      if (listed && hasKeys(listed, keys)) return listed;
      try {
        return await lookUpLiveSecret(namespace, name, keys, signal);
      } catch (error) {
        if (hasStatusCode(error, 403)) forbiddenNamespaces.add(namespace);
        throw error;
      }
    },
  };
}
