/** Reads tokens and logins. No error message in this file includes a secret value. */
import { readFile, realpath, stat } from 'node:fs/promises';
import { join, sep } from 'node:path';
import { isAlias, isMap, isScalar } from 'yaml';
import type { ClusterSettings, CredentialSource, SecretRef } from '../../model/cluster-settings.ts';
import type {
  Credential,
  CredentialKind,
  Credentials,
  DeclaredCredential,
  OwnerRef,
  Resolved,
} from '../../model/index.ts';
import { DeadlineExceededError } from '../../util/clock.ts';
import { computeDigest } from '../../util/digest.ts';
import { fail, ok, type Result } from '../../util/result.ts';
import { decodeText } from '../../util/text-file.ts';
import { getErrorMessage } from '../../util/text.ts';
import { parseYaml } from '../../util/yaml.ts';
import type { SecretLookup } from './secret-cache.ts';
import { createResolved } from './source.ts';

/** The same size limit as a Secret's. */
const MAX_BYTES = 1024 * 1024;

/**
 * Reads a credential that a CSI driver or a Vault agent mounts under `<store>/<namespace>/`. Follows symbolic links,
 * which such mounts use, but never out of the namespace's directory.
 */
export async function readSecretFile(
  storeDirectory: string,
  namespace: string,
  name: string,
  key: string,
): Promise<Result<Buffer>> {
  const path = join(storeDirectory, namespace, name, key);
  try {
    const [namespaceDirectory, file] = await Promise.all([
      realpath(join(storeDirectory, namespace)),
      realpath(path),
    ]);
    if (!file.startsWith(namespaceDirectory + sep))
      return fail(`${path} leads out of ${join(storeDirectory, namespace)}`);
    const stats = await stat(file);
    if (!stats.isFile()) return fail(`${path} is not a file`);
    if (stats.size > MAX_BYTES) return fail(`${path} is larger than the limit of 1 MiB`);
    return ok(await readFile(file));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    return fail(code === 'ENOENT' ? `${path} does not exist` : `${path} cannot be read (${code})`);
  }
}

class CredentialReadError extends Error {}

export interface CredentialStores {
  readonly secrets: SecretLookup;
  readonly secretStoreDir: string | undefined;
}

interface SecretValues {
  readonly values: readonly string[];
  /** A fingerprint is a label that any user of Manager can read. Unsalted, it could be looked up to find the password. */
  readonly salt: string;
}

const describeSecretKey = ({ name, source }: SecretRef, key: string): string =>
  source === 'File' ? `file ${name}/${key}` : `key "${key}" of Secret "${name}"`;

function decodeSecretValue(bytes: Uint8Array, location: string): string {
  try {
    return decodeText(bytes);
  } catch {
    throw new CredentialReadError(`${location} is not UTF-8 text: save it as UTF-8`);
  }
}

/** The file as the operator writes it. A shorter token could be YAML's `null`, so that is left to the parser. */
const PLAIN_TOKEN_FILE = /^auth_token: ([A-Za-z0-9]{8,})\n?$/;

/** YAML would read a token such as `0012e3` as a number, so we take the text as it is written. */
function parseYamlToken(text: string, location: string): string {
  // Every poll reads it, so the usual form skips the parser.
  const plainToken = PLAIN_TOKEN_FILE.exec(text)?.[1];
  if (plainToken) return plainToken;
  const [document] = parseYaml(text, { uniqueKeys: false }).documents;
  if (document.errors.length > 0) throw new CredentialReadError(`${location} is not valid YAML`);
  if (document.contents === null) return '';
  if (!isMap(document.contents))
    throw new CredentialReadError(`${location} must be a YAML mapping with auth_token`);
  const value = document.contents.items.findLast(
    ({ key }) => isScalar(key) && key.value === 'auth_token',
  )?.value;
  const node = isAlias(value) ? value.resolve(document) : value;
  if (!value) return '';
  if (!isScalar(node)) throw new CredentialReadError(`auth_token in ${location} must be text`);
  return node.value === null ? '' : (node.source ?? '');
}

/** `echo` and most editors end a file with a newline, which is never meant as part of the login. */
const stripFinalNewline = (text: string): string => text.replace(/\r?\n$/, '');

/** Reads the credentials of one object, only from its namespace. */
export class CredentialReader {
  readonly #stores: CredentialStores;
  readonly #owner: OwnerRef;
  readonly #signal: AbortSignal;

  constructor(stores: CredentialStores, owner: OwnerRef, signal: AbortSignal) {
    this.#stores = stores;
    this.#owner = owner;
    this.#signal = signal;
  }

  /** Runs `build`, and converts a `CredentialReadError` into an unresolved value with reason `SecretUnavailable`. */
  async tryResolve<T>(build: () => Promise<T>): Promise<Resolved<T>> {
    try {
      return createResolved(await build());
    } catch (error) {
      if (!(error instanceof CredentialReadError)) throw error;
      return { known: false, reason: 'SecretUnavailable', message: error.message };
    }
  }

  async readToken(ref: SecretRef, key: string): Promise<string> {
    const [text = ''] = (await this.#readValues(ref, [key])).values;
    if (/\.ya?ml$/.test(key)) return parseYamlToken(text, describeSecretKey(ref, key));
    if (text.trim() === '') throw new CredentialReadError(`${describeSecretKey(ref, key)} is empty`);
    return text.trim();
  }

  /** Reads the logins that `settings` name, and the client `certificate` if there is one. */
  async readCredentials(settings: ClusterSettings, certificate?: CredentialSource): Promise<Credentials> {
    const sources = [
      ['cql', settings.cqlCredentialsSecret],
      ['certificate', certificate],
      ['alternator', settings.alternatorCredentialsSecret],
    ] as const;
    const credentials: Partial<Record<CredentialKind, DeclaredCredential>> = {};
    for (const [kind, source] of sources) {
      if (source)
        credentials[kind] = { ...(await this.readPair(source.ref, source.keys)), field: source.field };
    }
    return credentials;
  }

  async readPair(ref: SecretRef, keys: readonly [string, string]): Promise<Credential> {
    const { values, salt } = await this.#readValues(ref, keys);
    const [first = '', second = ''] = values.map(stripFinalNewline);
    if (!first || !second)
      throw new CredentialReadError(`${describeSecretKey(ref, keys[first ? 1 : 0])} is empty`);
    return { pair: [first, second], fingerprint: computeDigest([salt, first, second]) };
  }

  #readValues(ref: SecretRef, keys: readonly string[]): Promise<SecretValues> {
    return ref.source === 'File' ? this.#readFromFiles(ref, keys) : this.#readFromSecret(ref, keys);
  }

  async #readFromSecret(ref: SecretRef, keys: readonly string[]): Promise<SecretValues> {
    const { name } = ref;
    const { namespace } = this.#owner;
    const secret = await this.#stores.secrets(namespace, name, keys, this.#signal).catch((error: unknown) => {
      // A reconcile that has timed out must still report that, and needs this object's translation to do so.
      if (!(this.#signal.reason instanceof DeadlineExceededError)) this.#signal.throwIfAborted();
      throw new CredentialReadError(`Secret "${name}" cannot be read: ${getErrorMessage(error)}`);
    });
    if (!secret) throw new CredentialReadError(`Secret "${name}" does not exist in namespace ${namespace}`);
    const data = secret.data ?? {};
    const values = keys.map((key) => {
      if (!Object.hasOwn(data, key)) throw new CredentialReadError(`Secret "${name}" has no key "${key}"`);
      return decodeSecretValue(Buffer.from(data[key] ?? '', 'base64'), describeSecretKey(ref, key));
    });
    return { values, salt: secret.metadata.uid ?? '' };
  }

  async #readFromFiles(ref: SecretRef, keys: readonly string[]): Promise<SecretValues> {
    const { secretStoreDir } = this.#stores;
    if (secretStoreDir === undefined) {
      throw new CredentialReadError(
        'source File needs the controller to run with --feature-gates ExternalSecretStores=true',
      );
    }
    const values: string[] = [];
    for (const key of keys) {
      const content = await readSecretFile(secretStoreDir, this.#owner.namespace, ref.name, key);
      if (!content.ok) throw new CredentialReadError(content.error);
      values.push(decodeSecretValue(content.value, describeSecretKey(ref, key)));
    }
    return { values, salt: this.#owner.uid };
  }
}
