import { splitTarget } from './path.js';

const MOST_SEGMENTS = 4;
const LONGEST_NAME = 24;
const LONGEST_METHOD = 12;

/** What comes before the name of a route. */
const PREFIX = /^(?:api|v\d{1,2})$/;
/** The first name of a route may be two words. Later on, that is more likely a slug. */
const FIRST_NAME = /^[._]?[A-Za-z][a-z]*(?:[A-Z][a-z]+)*(?:[_-][a-z]+)?$/;
const LATER_NAME = /^[a-z]+(?:[A-Z][a-z]+)*$/;
const EXTENSION = /^\.[A-Za-z][A-Za-z\d]{0,4}$/;
/** A script's name says what it does, where any other file's does not. */
const SCRIPT = /^[A-Za-z_-]{1,20}\.(?:php|cgi|pl|aspx?|jsp)$/;
/** How gitweb, MediaWiki, DokuWiki, git and their like say in the query what is to be done. */
const ACTION = /[?&;](?:a|action|do|cmd|service)=([a-z_-]{1,20})(?:[&;]|$)/;

/**
 * The kind of a request: its method and the shape of its target, such as `GET /items/*` or `GET /static/*.css`.
 * Requests of one kind are expected to take about as long. Whatever looks like an id, a slug or a title becomes `*`.
 */
export function kindOf(method: string, target: string): string {
  const rest = target.startsWith('/') ? target : splitTarget(target).rest;
  const query = rest.indexOf('?');
  const shape = shapeOf(query < 0 ? rest : rest.slice(0, query));
  const action = query < 0 ? '' : `?${ACTION.exec(rest)?.[1] ?? ''}`;
  return `${method.slice(0, LONGEST_METHOD)} ${shape}${action}`;
}

function shapeOf(path: string): string {
  let shape = '';
  let name = FIRST_NAME;
  let isOpen = false;
  for (let start = 1, count = 0; start < path.length && count < MOST_SEGMENTS; count++) {
    const slash = path.indexOf('/', start);
    const end = slash < 0 ? path.length : slash;
    const segment = end - start > LONGEST_NAME ? '' : path.slice(start, end);
    const isPrefix = name === FIRST_NAME && PREFIX.test(segment);
    const isName = isPrefix || name.test(segment) || SCRIPT.test(segment);
    if (isName) shape += `/${segment}`;
    else if (!isOpen) shape += '/*';
    isOpen = !isName;
    if (!isPrefix) name = LATER_NAME;
    start = end + 1;
    if (isName && start >= path.length) return shape;
  }
  const dot = path.lastIndexOf('.');
  const extension = dot < 0 ? '' : path.slice(dot);
  return (shape || '/') + (EXTENSION.test(extension) ? extension.toLowerCase() : '');
}
