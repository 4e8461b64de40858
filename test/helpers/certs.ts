import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const parentDirectory = mkdtempSync(join(tmpdir(), 'certs-'));
process.once('exit', () => rmSync(parentDirectory, { recursive: true, force: true }));

/** A certificate authority that lasts as long as the process. Each result has PEM text and files. */
export function createAuthority() {
  const directory = mkdtempSync(join(parentDirectory, 'authority-'));
  let serial = 0;

  const createCertificate = (commonName, options) => {
    const [certFile, keyFile] = ['crt', 'key'].map((type) => join(directory, `${serial}.${type}`));
    serial++;
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', keyFile];
    const args = ['req', '-x509', '-days', '2', '-subj', `/CN=${commonName}`, '-out', certFile];
    execFileSync('openssl', [...args, ...key, ...options], { stdio: 'pipe' });
    return { certFile, keyFile, cert: readFileSync(certFile, 'utf8'), key: readFileSync(keyFile, 'utf8') };
  };

  const buildSigningArguments = ({ certFile, keyFile }) => ['-CA', certFile, '-CAkey', keyFile];
  const buildAuthority = (own) => ({
    cert: own.cert,
    certFile: own.certFile,
    /** Good for servers and clients. `altNames` are written as `DNS:name` or `IP:address`. */
    issue: (commonName, altNames = ['IP:127.0.0.1']) =>
      createCertificate(commonName, [
        ...buildSigningArguments(own),
        ...['-addext', 'basicConstraints=CA:FALSE', '-addext', `subjectAltName=${altNames.join(',')}`],
      ]),
    intermediate: (commonName) => buildAuthority(createCertificate(commonName, buildSigningArguments(own))),
  });
  return buildAuthority(createCertificate('test-authority', []));
}
