import { X509Certificate } from 'node:crypto';
import { createSecureContext, type SecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { readTextFile } from './text-file.ts';
import { getErrorMessage } from './text.ts';

export interface TlsPaths {
  readonly caFile?: string;
  readonly certFile?: string;
  readonly keyFile?: string;
}

export type PemBundle = Readonly<Record<'ca' | 'cert' | 'key', string | undefined>>;

export interface TlsMaterial {
  readonly pems: PemBundle;
  readonly context: SecureContext;
}

async function readPemFile(file: string | undefined): Promise<string | undefined> {
  if (!file) return undefined;
  return readTextFile(file).catch((cause: unknown) => {
    throw new Error(`cannot read ${file}: ${getErrorMessage(cause)}`, { cause });
  });
}

/** Node treats an empty or partially written certificate as absent. */
function checkCertificate(name: string | undefined, text: string | undefined): void {
  try {
    if (text !== undefined) new X509Certificate(text);
  } catch (cause) {
    throw new Error(`${name} is not a PEM certificate`, { cause });
  }
}

/** Validates `pems`, or returns `previous` itself if they have not changed. `names` identifies each one in errors. */
export function buildTlsMaterial(pems: PemBundle, names: PemBundle, previous?: TlsMaterial): TlsMaterial {
  if (previous && isDeepStrictEqual(pems, previous.pems)) return previous;
  checkCertificate(names.ca, pems.ca);
  checkCertificate(names.cert, pems.cert);
  if (pems.key === '') throw new Error(`${names.key} is empty`);
  try {
    // As in Go, the CA may be an intermediate one.
    return { pems, context: createSecureContext({ ...pems, allowPartialTrustChain: pems.ca !== undefined }) };
  } catch (cause) {
    // In the middle of a rotation, the certificate and the key do not match.
    throw new Error(`${names.cert} and ${names.key} are not a key pair: ${getErrorMessage(cause)}`, {
      cause,
    });
  }
}

/** Returns `previous` itself if the files have not changed. */
export async function readTlsFiles(
  { caFile: ca, certFile: cert, keyFile: key }: TlsPaths,
  previous?: TlsMaterial,
): Promise<TlsMaterial> {
  const pems = { ca: await readPemFile(ca), cert: await readPemFile(cert), key: await readPemFile(key) };
  return buildTlsMaterial(pems, { ca, cert, key }, previous);
}
