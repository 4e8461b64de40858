/**
 * Manager's messages can quote a request or an agent's response. This module records the tokens and passwords that this
 * process has handled, and redacts them from such text.
 */
import { REDACTED, truncate } from '../util/text.ts';

/** A shorter secret is redacted only as a whole word, since it also occurs by chance in names, numbers and addresses. */
const MIN_SUBSTRING_LENGTH = 6;
/** Enough for several rotations of every credential of one cluster. */
const MAX_PER_CLUSTER = 32;
/** Manager's messages can list every node of a cluster. */
const MAX_MESSAGE_LENGTH = 2000;

export type SecretValues = readonly (string | null | undefined)[];

const filterRedactable = (secrets: SecretValues): string[] => secrets.flatMap((secret) => secret || []);

const buildSecretPattern = (secret: string): string | RegExp =>
  secret.length >= MIN_SUBSTRING_LENGTH
    ? secret
    : new RegExp(`(?<!\\w[.-]?)${RegExp.escape(secret)}(?![.-]?\\w)`, 'g');

/** Redacts before truncating, since a truncated secret would no longer match. */
export function redactAndTruncate(text: string, secrets: SecretValues): string {
  const redacted = filterRedactable(secrets)
    .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1)])
    // One secret may contain another, so the longest goes first.
    .sort((a, b) => b.length - a.length)
    .reduce((rest, secret) => rest.replaceAll(buildSecretPattern(secret), REDACTED), text);
  return truncate(redacted, MAX_MESSAGE_LENGTH);
}

/** Old values are kept too: a run outlasts a rotation, and Manager keeps a password whose Secret has gone. */
export class SecretRegistry {
  /** By cluster ID, oldest first. */
  readonly #byCluster = new Map<string, readonly string[]>();

  add(clusterId: string, secrets: SecretValues): void {
    const [existing, added] = [this.get(clusterId), filterRedactable(secrets)];
    if (added.every((secret) => existing.includes(secret))) return;
    const older = existing.filter((secret) => !added.includes(secret));
    this.#byCluster.set(clusterId, [...older, ...new Set(added)].slice(-MAX_PER_CLUSTER));
  }

  get(clusterId: string): readonly string[] {
    return this.#byCluster.get(clusterId) ?? [];
  }

  listAll(): string[] {
    return [...this.#byCluster.values()].flat();
  }

  /** Forgets the clusters that Manager no longer has. */
  retainClusters(clusterIds: ReadonlySet<string>): void {
    for (const id of this.#byCluster.keys()) if (!clusterIds.has(id)) this.#byCluster.delete(id);
  }
}
