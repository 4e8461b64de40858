/** Derives valid Kubernetes names from Manager names, which can be arbitrary or empty. */
import { createHash } from 'node:crypto';

/**
 * Some tools copy an object's name into a label value, which is limited to 63 characters. This reserves 9 for a suffix.
 */
const MAX_BASE_NAME_LENGTH = 54;

export function slugify(text: string): string {
  return text
    .normalize('NFKD')
    .replace(/\p{M}/gu, '')
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-/, '')
    .slice(0, MAX_BASE_NAME_LENGTH)
    .replace(/-$/, '');
}

export class NameAllocator {
  /** Maps `kind/name` to the namespaces that use it. A manifest with no namespace may be applied to any. */
  readonly #namespacesByName = new Map<string, Set<string | undefined>>();

  reserve(kind: string, namespace: string | undefined, name: string): void {
    const key = `${kind}/${name}`;
    this.#namespacesByName.getOrInsert(key, new Set()).add(namespace);
  }

  /** Returns a name derived from `text`, suffixed with a hash of `id` if that name is taken. */
  allocate(kind: string, namespace: string | undefined, text: string, id: string): string {
    const baseName = slugify(text);
    const namespaces = this.#namespacesByName.get(`${kind}/${baseName}`);
    const isTaken =
      namespaces && (namespace === undefined || namespaces.has(namespace) || namespaces.has(undefined));
    const name = isTaken
      ? `${baseName}-${createHash('sha256').update(id).digest('hex').slice(0, 8)}`
      : baseName;
    this.reserve(kind, namespace, name);
    return name;
  }
}
