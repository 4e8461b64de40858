/** Runs a kubeconfig's credential plugin. client-node's runner can neither abort one nor pass `KUBERNETES_EXEC_INFO`. */
import { spawn, type SpawnOptions } from 'node:child_process';
import { resolve as resolvePath } from 'node:path';
import { onAbort } from '../util/clock.ts';
import { isRecord, parseJsonObject } from '../util/json.ts';
import { escapeControlCharacters, getErrorMessage, truncate } from '../util/text.ts';
import type { CredentialProvider, CredentialSettings, ExpiringCredentials } from './credentials.ts';
import type { RawCluster, RawExec } from './kubeconfig-file.ts';

const EXEC_API_VERSIONS = ['client.authentication.k8s.io/v1', 'client.authentication.k8s.io/v1beta1'];
const INTERACTIVE_MODES = ['Never', 'IfAvailable', 'Always'];
const MAX_OUTPUT_LENGTH = 2 ** 20;

const appendStderr = (exitDescription: string, stderr: string): string =>
  stderr.trim() ? `${exitDescription}: ${truncate(stderr.trim(), 500)}` : exitDescription;

/** Avoids `error.message`, and the error itself, which has the arguments. */
const formatSpawnError = ({ code }: NodeJS.ErrnoException, { installHint }: RawExec): string =>
  code === 'ENOENT' ? `not found${installHint ? `: ${installHint.trim()}` : ''}` : `failed with ${code}`;

function runPlugin(
  command: string,
  config: RawExec,
  options: SpawnOptions,
  signal: AbortSignal,
): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = spawn(command, config.args ?? [], options);
    const output = { stdout: '', stderr: '' };
    function fail(message: string): void {
      stopListening();
      child.kill('SIGKILL');
      // The plugin's own children may hold the pipes open.
      child.stdout?.destroy();
      child.stderr?.destroy();
      // A plugin that waits for user input has usually printed a prompt to stderr.
      reject(new Error(appendStderr(message, output.stderr)));
    }
    for (const name of ['stdout', 'stderr'] as const) {
      child[name]?.setEncoding('utf8').on('data', (text: string) => {
        output[name] += text;
        if (output[name].length > MAX_OUTPUT_LENGTH)
          fail(`printed more than ${MAX_OUTPUT_LENGTH} characters to ${name}`);
      });
    }
    const stopListening = onAbort(signal, () => fail(getErrorMessage(signal.reason)));
    child.on('error', (error) => fail(formatSpawnError(error, config)));
    child.on('close', (code, signalName) => {
      if (code !== 0) return fail(signalName ? `terminated by ${signalName}` : `exited with status ${code}`);
      stopListening();
      resolve(output.stdout);
    });
  });
}

/** Whether the plugin gets standard input, by client-go's rules. */
function isInteractive({ interactiveMode }: RawExec, isStdinTerminal: boolean): boolean {
  const mode = interactiveMode || 'IfAvailable';
  if (!INTERACTIVE_MODES.includes(mode))
    throw new Error(`exec.interactiveMode must be ${INTERACTIVE_MODES.join(' or ')}`);
  if (mode === 'Always' && !isStdinTerminal)
    throw new Error(
      'exec.interactiveMode is Always, but the plugin would run without a terminal on standard input',
    );
  return mode !== 'Never' && isStdinTerminal;
}

function parseExecCredential(output: string, apiVersion: string): ExpiringCredentials {
  const credential = parseJsonObject(output);
  if (credential?.apiVersion !== apiVersion || !isRecord(credential.status)) {
    throw new Error(`did not print an ExecCredential of ${apiVersion} with a status`);
  }
  const { status } = credential;
  const [token, cert, key, expiry] = [
    'token',
    'clientCertificateData',
    'clientKeyData',
    'expirationTimestamp',
  ]
    .map((field) => status[field])
    .map((value) => (typeof value === 'string' && value ? value : undefined));
  if (!cert !== !key || !(token ?? cert))
    throw new Error('returned neither a token nor a certificate with its key');
  const expiresAt = expiry ? Date.parse(expiry) : Infinity;
  if (Number.isNaN(expiresAt)) throw new Error('returned an expirationTimestamp that is not a timestamp');
  return { authorization: token && `Bearer ${token}`, cert, key, expiresAt };
}

/** Throws immediately if `exec` is invalid. `directory` contains the kubeconfig. */
export function createPluginIssuer(
  exec: RawExec,
  cluster: RawCluster,
  directory: string,
  { env, inheritedStreams }: CredentialSettings,
): CredentialProvider['issue'] {
  const { apiVersion } = exec;
  if (!exec.command) throw new Error('exec.command is missing');
  if (!apiVersion || !EXEC_API_VERSIONS.includes(apiVersion))
    throw new Error(`exec.apiVersion must be ${EXEC_API_VERSIONS.join(' or ')}`);
  const interactive = isInteractive(exec, inheritedStreams?.isStdinTerminal ?? false);
  const stdio = [interactive ? 'inherit' : 'ignore', 'pipe', inheritedStreams ? 'inherit' : 'pipe'] as const;
  const command = exec.command.includes('/') ? resolvePath(directory, exec.command) : exec.command;
  const variables = Object.fromEntries((exec.env ?? []).map(({ name, value }) => [name, value ?? '']));
  const { extensions, 'certificate-authority': _, ...clusterFields } = cluster;
  const config = extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension;

  return async ({ ca }, signal) => {
    const info = {
      ...clusterFields,
      config,
      'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    };
    const spec = { interactive, cluster: exec.provideClusterInfo ? info : undefined };
    const KUBERNETES_EXEC_INFO = JSON.stringify({ apiVersion, kind: 'ExecCredential', spec });
    try {
      return parseExecCredential(
        await runPlugin(
          command,
          exec,
          { env: { ...env, ...variables, KUBERNETES_EXEC_INFO }, stdio: [...stdio] },
          signal,
        ),
        apiVersion,
      );
    } catch (error) {
      throw new Error(escapeControlCharacters(`credential plugin ${command}: ${getErrorMessage(error)}`), {
        cause: error,
      });
    }
  };
}
