/** The fields of our kinds, with the descriptions that `kubectl explain` shows. */
import { buildCrds } from '../../src/kinds/crds.ts';
import { formatCode, formatTable, markLiteralsAsCode } from './markdown.ts';

interface Schema {
  readonly description?: string;
  readonly enum?: readonly string[];
  readonly items?: Schema;
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly required?: readonly string[];
}

interface CrdSpec {
  readonly names: { readonly kind: string };
  readonly versions: readonly { readonly schema: { readonly openAPIV3Schema: Schema } }[];
}

const KINDS = new Map(
  buildCrds()
    .map(({ spec }) => spec as CrdSpec)
    .map(({ names, versions }) => [names.kind, versions[0]?.schema.openAPIV3Schema]),
);

/** Every kind has these fields, which health.md documents once. */
const COMMON_STATUS_FIELDS = ['conditions', 'observedGeneration', 'lastHandledReconcileAt'];

/** A path is written as for `kubectl explain`, such as `ManagerTask.spec.backup`. */
function getSchemaAtPath(path: string): Schema {
  const [kind = '', ...names] = path.split('.');
  const schema = names.reduce((parent, name) => parent?.properties?.[name], KINDS.get(kind));
  if (!schema) throw new Error(`there is no field ${path}`);
  return schema;
}

function describeField(schema: Schema, isRequired: boolean, listsSubfields: boolean): string {
  const { description = '', items } = schema;
  const values = (schema.enum ?? []).filter(Boolean);
  const fields = listsSubfields ? Object.keys((items ?? schema).properties ?? {}) : [];
  return [
    isRequired && '**Required.**',
    markLiteralsAsCode(description, values),
    values.some((value) => !description.includes(value)) && `One of ${values.map(formatCode).join(', ')}.`,
    fields.length > 0 && `Its fields: ${fields.map(formatCode).join(', ')}.`,
  ]
    .filter(Boolean)
    .join(' ');
}

/**
 * A row for each field of `root`. The fields of a nested object get rows too if it is among `expanded`, which are
 * relative to `root`. Otherwise its row names them, unless it `hasTable` of its own.
 */
export function renderFieldTable(
  root: string,
  expanded: readonly string[],
  hasTable: (path: string) => boolean,
): string {
  function buildRows({ properties = {}, required = [] }: Schema, prefix: string): string[][] {
    return Object.entries(properties).flatMap(([name, schema]) => {
      const path = prefix + name;
      if (root.endsWith('.status') && COMMON_STATUS_FIELDS.includes(path)) return [];
      const expand = expanded.includes(path);
      const listsSubfields = !expand && !hasTable(`${root}.${path}`);
      const row = [formatCode(path), describeField(schema, required.includes(name), listsSubfields)];
      return [row, ...(expand ? buildRows(schema, `${path}.`) : [])];
    });
  }
  return formatTable(['Field', 'Meaning'], buildRows(getSchemaAtPath(root), ''));
}
