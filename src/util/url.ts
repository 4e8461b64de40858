/** Parses HTTP URLs, and chooses their proxy. */
import { BlockList, isIP } from 'node:net';

export type Env = Readonly<Record<string, string | undefined>>;

const HTTP_SCHEMES = ['http', 'https'];
const SOCKS_SCHEMES = ['socks5', 'socks5h'];

export const isSocksProxy = ({ protocol }: URL): boolean => SOCKS_SCHEMES.includes(protocol.slice(0, -1));

/** Without credentials. `origin` would be "null" for a SOCKS proxy. */
export const formatProxy = ({ protocol, host }: URL): string => `${protocol}//${host}`;

export const parseHttpUrl = (settingName: string, text: string, defaultScheme: 'http' | 'https'): URL =>
  parseUrl(settingName, text, defaultScheme, HTTP_SCHEMES);

export const parseProxyUrl = (settingName: string, text: string): URL =>
  parseUrl(settingName, text, 'http', [...HTTP_SCHEMES, ...SOCKS_SCHEMES]);

/** The error leaves the text out, since a URL may hold a password. */
function parseUrl(settingName: string, text: string, defaultScheme: string, schemes: readonly string[]): URL {
  const url = URL.parse(text.includes('://') ? text : `${defaultScheme}://${text}`);
  if (!url?.hostname || !schemes.includes(url.protocol.slice(0, -1)))
    throw new Error(`${settingName} is not an ${schemes.map((scheme) => `${scheme}://`).join(' or ')} URL`);
  try {
    decodeURIComponent(`${url.username}:${url.password}`);
  } catch {
    throw new Error(`${settingName} has an unescaped % in its user or password; write it as %25`);
  }
  return url;
}

/** Without the brackets of an IPv6 address. */
export function getUrlHost(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '');
}

export function getUrlPort(url: URL): number {
  return Number(url.port || (url.protocol === 'https:' ? 443 : 80));
}

function isInCidr(host: string, range: string): boolean {
  const [address = '', bits] = range.split('/');
  const version = isIP(address);
  if (version === 0 || isIP(host) !== version) return false;
  const [family, width] = version === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  if (bits !== undefined && !(/^\d+$/.test(bits) && Number(bits) <= width)) return false;
  const list = new BlockList();
  list.addSubnet(address, Number(bits ?? width), family);
  return list.check(host, family);
}

export function isLoopback(url: URL): boolean {
  const host = getUrlHost(url);
  return host === 'localhost' || isInCidr(host, '127.0.0.0/8') || isInCidr(host, '::1');
}

function matchesNoProxyEntry(entry: string, url: URL): boolean {
  const host = getUrlHost(url);
  if (entry === '*' || isInCidr(host, entry)) return true;
  const [, name, port] = /^(\[.+\]|[^:]+)(?::(\d+))?$/.exec(entry) ?? [];
  if (!name || (port && Number(port) !== getUrlPort(url))) return false;
  if (isIP(host)) return isInCidr(host, name.replace(/^\[|\]$/g, ''));
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

/**
 * Chooses a proxy from the environment by Go's rules, which clusters' NO_PROXY values are written for. A pod reaches
 * the API server by IP address, which is usually exempted as a range such as 10.96.0.0/12.
 */
export function getProxyFromEnv(url: URL, env: Env): URL | undefined {
  const readVariable = (name: string): string => (env[name] || env[name.toLowerCase()] || '').trim();
  const variable = url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  if (!readVariable(variable) || isLoopback(url)) return undefined;
  const exemptions = readVariable('NO_PROXY').toLowerCase().split(',');
  if (exemptions.some((entry) => matchesNoProxyEntry(entry.trim(), url))) return undefined;
  return parseProxyUrl(variable, readVariable(variable));
}
