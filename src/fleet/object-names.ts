/** The forms in which the command line names an object: `[KIND/][NAMESPACE/]NAME`. */
import type { KubeObject } from '../clientset/types.ts';
import { API_KINDS, UNVALIDATED_KINDS } from '../kinds/registry.ts';

/** How much of a name matched, from least to most. Of several failed searches, the closest match is reported. */
const PARTIAL_MATCHES = ['nothing', 'namespace', 'cluster'] as const;
type PartialMatch = (typeof PARTIAL_MATCHES)[number];

/** A name matches nothing in the fleet that was searched. It may still match in another namespace. */
export class NameNotFoundError extends Error {
  readonly partialMatch: PartialMatch;
  readonly matchRank: number;

  constructor(message: string, partialMatch: PartialMatch = 'nothing') {
    super(message);
    this.partialMatch = partialMatch;
    this.matchRank = PARTIAL_MATCHES.indexOf(partialMatch);
  }
}

const KINDS_BY_ALIAS = new Map(
  [...API_KINDS, ...UNVALIDATED_KINDS].flatMap(({ resource: { kind, plural }, crd }) =>
    [kind.toLowerCase(), plural, ...(crd ? [crd.shortName] : [])].map((alias) => [alias, kind] as const),
  ),
);

/** `KIND/`, `KIND.GROUP/` as in `-o name`, or `KIND ` as in messages. */
const KIND_PREFIX = /^(?<alias>[a-z]+)(\.[\w.-]+)?[/ ]/i;

/** Splits off a leading kind, in any spelling that kubectl accepts. `path` is the rest of `argument`. */
export function splitKindPrefix(argument: string): { kind?: string; path: string } {
  const match = KIND_PREFIX.exec(argument);
  const kind = KINDS_BY_ALIAS.get(match?.groups?.alias?.toLowerCase() ?? '');
  return match && kind ? { kind, path: argument.slice(match[0].length) } : { path: argument };
}

export interface ObjectReference {
  readonly kind: string | undefined;
  readonly namespace: string | undefined;
  readonly name: string;
}

/** If `argument` has further segments, they stay in `name`, which then matches no object. */
export function parseObjectReference(argument: string): ObjectReference {
  const { kind, path } = splitKindPrefix(argument);
  const slash = path.indexOf('/');
  return { kind, namespace: slash < 0 ? undefined : path.slice(0, slash), name: path.slice(slash + 1) };
}

/** A reference without a namespace matches in `defaultNamespace`, or in any if that is undefined. */
export function matchesReference(
  { kind, metadata }: KubeObject,
  reference: ObjectReference,
  defaultNamespace: string | undefined,
): boolean {
  return (
    metadata.name === reference.name.toLowerCase() &&
    kind === (reference.kind ?? kind) &&
    metadata.namespace === (reference.namespace?.toLowerCase() ?? defaultNamespace ?? metadata.namespace)
  );
}

/** The shortest name with a kind that identifies the object from `defaultNamespace`. */
export const formatReference = ({ kind, metadata }: KubeObject, defaultNamespace: string): string =>
  `${kind}/${metadata.namespace === defaultNamespace ? '' : `${metadata.namespace}/`}${metadata.name}`;
