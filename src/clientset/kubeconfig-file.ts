/** Parses a kubeconfig. client-node's parser checks no types, and its errors quote the file, which contains tokens. */
import { dirname, resolve } from 'node:path';
import type { Document } from 'yaml';
import * as z from 'zod/mini';
// As `z.core.toDotPath`, it would make the bundler keep all of zod's locales.
import { toDotPath } from 'zod/v4/core';
import { decodeText } from '../util/text-file.ts';
import { parseYaml } from '../util/yaml.ts';
import type { ReadCredential } from './credentials.ts';

const text = z.nullish(z.string());
const stringListSchema = z.nullish(z.array(z.string()));
/** kubectl reads YAML 1.1, in which these words are booleans. */
const booleanWord = z.stringbool({ truthy: ['y', 'yes', 'on'], falsy: ['n', 'no', 'off'] });
const booleanSchema = z.nullish(z.union([z.boolean(), booleanWord], 'expected boolean'));

const cluster = z.object({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': booleanSchema,
  'tls-server-name': text,
  'proxy-url': text,
  extensions: z.nullish(z.array(z.object({ name: text, extension: z.optional(z.unknown()) }))),
});

const exec = z.object({
  apiVersion: text,
  command: text,
  args: stringListSchema,
  env: z.nullish(z.array(z.object({ name: z.string(), value: text }))),
  installHint: text,
  interactiveMode: text,
  provideClusterInfo: booleanSchema,
});

const oidc = z.object({
  'id-token': text,
  'refresh-token': text,
  'client-id': text,
  'client-secret': text,
  'idp-issuer-url': text,
  'idp-certificate-authority': text,
  'idp-certificate-authority-data': text,
});

const user = z.object({
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  as: text,
  'as-uid': text,
  'as-groups': stringListSchema,
  'as-user-extra': z.nullish(z.record(z.string(), z.array(z.string()))),
  'auth-provider': z.nullish(z.object({ name: text, config: z.nullish(oidc) })),
  exec: z.nullish(exec),
});

const context = z.object({ cluster: text, user: text, namespace: text });

const kubeconfig = z.object({
  'current-context': text,
  clusters: z.nullish(z.array(z.object({ name: text, cluster: z.nullish(cluster) }))),
  users: z.nullish(z.array(z.object({ name: text, user: z.nullish(user) }))),
  contexts: z.nullish(z.array(z.object({ name: text, context: z.nullish(context) }))),
});

export type RawCluster = z.infer<typeof cluster>;
export type RawUser = z.infer<typeof user>;
export type RawExec = z.infer<typeof exec>;
export type OidcConfig = z.infer<typeof oidc>;

function convertDocument(document: Document): unknown {
  try {
    return document.toJS();
  } catch {
    throw new Error('invalid YAML (an alias is undefined, or exceeds the expansion limit)');
  }
}

/**
 * As in kubectl, the last of a repeated key counts, and only the first document is read. Errors give a position and an
 * error type, never the parser's message.
 */
export function parseKubeconfig(source: string): {
  documents: readonly [Document, ...Document[]];
  data: z.infer<typeof kubeconfig>;
} {
  const { documents, syntaxError } = parseYaml(source, { merge: true, uniqueKeys: false });
  if (syntaxError)
    throw new Error(
      `invalid YAML at line ${syntaxError.line}, column ${syntaxError.col}: ${syntaxError.advice}`,
    );
  const { data, error } = kubeconfig.safeParse(convertDocument(documents[0]) ?? {});
  if (data) return { documents, data };
  const problems = error.issues.map((issue) => {
    const cause = issue.code === 'invalid_type' ? `expected ${issue.expected}` : issue.message;
    return `${toDotPath(issue.path) || 'top level'}: ${cause}`;
  });
  throw new Error(problems.join('; '));
}

/** A certificate or key is a file path in the field `Name`, or base64 text in `Name-data`. */
type PemFields<Name extends string> = Partial<Record<Name | `${Name}-data`, string | null>>;

export const hasPem = <Name extends string>(fields: PemFields<NoInfer<Name>>, name: Name): boolean =>
  Boolean(fields[`${name}-data`] || fields[name]);

/** Inline data takes precedence over the file, which is relative to the kubeconfig at `path`. */
export async function readPem<Name extends string>(
  { path, fields }: { readonly path: string; readonly fields: PemFields<NoInfer<Name>> },
  name: Name,
  read: ReadCredential,
): Promise<string | undefined> {
  const [data, file] = [fields[`${name}-data`], fields[name]];
  if (data) return decodeText(Buffer.from(data, 'base64')).trim();
  return file ? read(name, resolve(dirname(path), file)) : undefined;
}
