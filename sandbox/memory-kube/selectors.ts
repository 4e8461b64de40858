import { createBadRequestError, type StoredObject } from './objects.ts';

export type ObjectPredicate = (object: StoredObject) => boolean;

function parseLabelTerm(term: string): ObjectPredicate {
  const [, not, key, operator, value] = /^(!?)([\w./-]+) *(?:(==?|!=) *([\w.-]*))?$/.exec(term) ?? [];
  if (!key || (not && operator)) throw createBadRequestError(`unsupported label selector term "${term}"`);
  if (!operator) return ({ metadata }) => Object.hasOwn(metadata.labels ?? {}, key) === !not;
  return ({ metadata }) => (metadata.labels?.[key] === value) === (operator !== '!=');
}

function parseFieldTerm(term: string): ObjectPredicate {
  const [, field, operator, value] = /^metadata\.(name|namespace)(==?|!=)(.*)$/.exec(term) ?? [];
  if (field !== 'name' && field !== 'namespace')
    throw createBadRequestError(`unsupported field selector term "${term}"`);
  return ({ metadata }) => (metadata[field] === value) === (operator !== '!=');
}

/** Rejects an unsupported selector, so that no test passes because its selector was ignored. */
export function buildSelectorFilter(namespace: string | undefined, query: URLSearchParams): ObjectPredicate {
  const getTerms = (name: string): string[] =>
    (query.get(name) ?? '')
      .split(',')
      .map((term) => term.trim())
      .filter(Boolean);
  const filters = [
    ...getTerms('labelSelector').map(parseLabelTerm),
    ...getTerms('fieldSelector').map(parseFieldTerm),
  ];
  return (object) =>
    (!namespace || object.metadata.namespace === namespace) && filters.every((filter) => filter(object));
}
