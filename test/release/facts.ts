/**
 * Turns what the product shows into facts, one line each. A release is kept when all of its facts are still true, so
 * comparing lists lets additions pass and names exactly what went.
 */
import { readFileSync } from 'node:fs';

/** The recorded surface of each release. A record is never edited: a later release adds a file of its own. */
const SURFACES = ['0.1.0', '0.2.0'].map((version) => ({
  version,
  ...JSON.parse(readFileSync(new URL(`surface-${version}.json`, import.meta.url), 'utf8')),
}));

/** The facts of every release under `section`, without duplicates. */
export const getReleasedFacts = (section) => [
  ...new Set(SURFACES.flatMap((surface) => surface[section] ?? [])),
];

/** The `[title, testCase]` entries of every release under `section`. */
export const getReleasedCases = (section) =>
  SURFACES.flatMap((surface) =>
    Object.entries(surface[section]).map(([title, testCase]) => [`${title} (${surface.version})`, testCase]),
  );

export const findMissingFacts = (recorded, present) => recorded.filter((fact) => !present.includes(fact));

/** The path and type of every value in a JSON document, such as `status.items[].name: string`. */
export function listKeyFacts(path, value) {
  if (Array.isArray(value))
    return [`${path}: array`, ...value.flatMap((item) => listKeyFacts(`${path}[]`, item))];
  if (value === null || typeof value !== 'object')
    return [`${path}: ${value === null ? 'null' : typeof value}`];
  return Object.entries(value).flatMap(([key, inner]) => listKeyFacts(`${path}.${key}`, inner));
}

/** The type of every metric that has a series, and each label of those series. */
export function listMetricFacts(exposition) {
  const types = new Map(
    [...exposition.matchAll(/^# TYPE (\w+) (\w+)$/gm)].map(([, name, type]) => [name, type]),
  );
  return [...exposition.matchAll(/^(\w+)(?:\{(.*)\})? \S+$/gm)].flatMap(([, series, labels = '']) => {
    const name = types.has(series) ? series : series.replace(/_(bucket|sum|count)$/, '');
    const names = [...labels.matchAll(/(\w+)="(?:[^"\\]|\\.)*"/g)].map(([, label]) => label);
    return [`${name} is a ${types.get(name)}`, ...names.map((label) => `${name} has the label ${label}`)];
  });
}

function listSchemaFacts(path, schema) {
  const { type = 'any', properties = {}, required = [], items, additionalProperties } = schema;
  return [
    `${path}: ${type}`,
    ...(schema.enum ?? []).map((value) => `${path} may be ${value}`),
    ...('default' in schema ? [`${path} defaults to ${JSON.stringify(schema.default)}`] : []),
    ...(schema['x-kubernetes-preserve-unknown-fields'] ? [`${path} keeps unknown fields`] : []),
    ...Object.entries(properties).flatMap(([key, inner]) => [
      ...listSchemaFacts(`${path}.${key}`, inner),
      ...(required.includes(key) ? [] : [`${path}.${key} is optional`]),
    ]),
    ...(items ? listSchemaFacts(`${path}[]`, items) : []),
    ...(additionalProperties?.type ? listSchemaFacts(`${path}.*`, additionalProperties) : []),
  ];
}

export function listCrdFacts({ metadata, spec: { names, scope, versions } }) {
  const { kind, singular, shortNames = [], categories = [] } = names;
  return [
    `${kind} is ${scope}`,
    ...[metadata.name, singular, ...shortNames, ...categories].map((name) => `${kind} answers to ${name}`),
    ...versions
      .filter(({ served }) => served)
      .flatMap(({ name, subresources = {}, schema }) => [
        ...Object.keys(subresources).map((subresource) => `${kind}/${name} serves /${subresource}`),
        ...listSchemaFacts(`${kind}/${name}`, schema.openAPIV3Schema),
      ]),
  ];
}

export function packageFacts({ name, bin = {}, files = [], exports }) {
  return [
    `is named ${name}`,
    ...Object.entries(bin).map(([command, file]) => `installs ${command} from ${file}`),
    ...files.map((file) => `ships ${file}`),
    // Without an `exports` map every shipped file can be reached, so adding one would take that away.
    ...(exports === undefined ? ['hides no file behind exports'] : []),
  ];
}
