// The archives of etcd, kube-apiserver and kubectl that kubernetes-sigs/controller-tools releases for envtest.
import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import axios from 'axios';
import { MINUTE } from '../../src/util/time.ts';
import type { Installer, ToolContext } from './find.ts';
import { runProgram } from './run.ts';

export interface EnvtestRelease {
  readonly baseUrl: string;
  readonly version: string;
  /** By platform, such as `linux-amd64`. */
  readonly sha512: Readonly<Record<string, string>>;
}

/** The checksums are those of envtest-releases.yaml in that repository. */
export const ENVTEST_RELEASE: EnvtestRelease = {
  baseUrl: 'https://github.com/kubernetes-sigs/controller-tools/releases/download',
  version: 'v1.34.1',
  sha512: {
    'darwin-amd64':
      'd9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0',
    'darwin-arm64':
      '43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809',
    'linux-amd64':
      'c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd',
    'linux-arm64':
      'bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903',
  },
};

const HOST_PLATFORM = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
const PROGRESS_BYTES = 10e6;

/** Returns the SHA-512 of what it wrote. */
async function downloadFile(
  url: string,
  file: string,
  reportProgress: ToolContext['reportProgress'],
): Promise<string> {
  const { data } = await axios.get<Readable>(url, {
    responseType: 'stream',
    decompress: false,
    timeout: MINUTE,
    signal: AbortSignal.timeout(30 * MINUTE),
  });
  const hash = createHash('sha512');
  await pipeline(
    data,
    async function* (chunks: AsyncIterable<Buffer>) {
      let bytes = 0;
      for await (const chunk of chunks) {
        hash.update(chunk);
        bytes += chunk.length;
        if (bytes % PROGRESS_BYTES < chunk.length) reportProgress(`  ${Math.floor(bytes / 1e6)} MB`);
        yield chunk;
      }
    },
    createWriteStream(file),
  );
  return hash.digest('hex');
}

export function createEnvtestInstaller(
  { baseUrl, version, sha512 }: EnvtestRelease,
  platform = HOST_PLATFORM,
): Installer {
  return {
    name: 'envtest release',
    async install(prefix, { env, reportProgress }) {
      const expected = sha512[platform];
      if (!expected) throw new Error(`there is none for ${platform}`);
      const url = `${baseUrl}/envtest-${version}/envtest-${version}-${platform}.tar.gz`;
      const archive = join(prefix, 'envtest.tar.gz');
      const bin = join(prefix, 'bin');
      await mkdir(bin, { recursive: true });
      reportProgress(`Downloading ${url} (once)`);
      const actual = await downloadFile(url, archive, reportProgress);
      if (actual !== expected) throw new Error(`wrong checksum for ${url}: got ${actual}, want ${expected}`);
      // The programs are under controller-tools/envtest/.
      await runProgram('tar', ['-xzf', archive, '-C', bin, '--strip-components=2'], { env });
      await rm(archive);
    },
  };
}
