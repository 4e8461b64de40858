function parseVersionNumber(version: string): number {
  const match = /^(\d+)\.(\d+)(?:\.(\d+))?/.exec(version);
  if (!match) throw new Error(`"${version}" is not a Manager version such as 3.12.0`);
  return Number(match[1]) * 1e6 + Number(match[2]) * 1e3 + Number(match[3] ?? 0);
}

/** The simulated Manager version, which an upgrade changes in place. */
export class SimulatedVersion {
  #version = '';
  #versionNumber = 0;

  constructor(version: string) {
    this.version = version;
  }

  get version(): string {
    return this.#version;
  }

  set version(version: string) {
    this.#versionNumber = parseVersionNumber(version);
    this.#version = version;
  }

  isAtLeast(version: string): boolean {
    return this.#versionNumber >= parseVersionNumber(version);
  }
}
