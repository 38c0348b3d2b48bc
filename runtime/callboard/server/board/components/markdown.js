// Renders untrusted Markdown, such as a model's reply.
//
// markdown-it only parses the text. This module builds elements from the tokens, so no string is
// ever parsed as HTML, which the page's Content-Security-Policy forbids. HTML and images are shown
// as text, so rendering never causes a request.

import { h } from "../lib/dom.js";
import markdownIt from "../vendor/markdown-it/markdown-it.js";

/** @import { Token } from "markdown-it" */

// Text that exceeds one of these limits is shown unformatted, because it could freeze the page.
const MAX_LENGTH = 100_000;
const MAX_TOKENS = 50_000;
const MAX_DEPTH = 50;

const SAFE_URL = /^(https?:\/\/|mailto:)/i;

const parserWithLinks = createParser();
const parserWithoutLinks = createParser().disable(["link", "autolink", "image", "reference"]);

function createParser() {
  const parser = markdownIt({ html: false, linkify: false });
  parser.validateLink = (url) => SAFE_URL.test(url);
  // Missing table cells are filled in, so a short text can produce millions of tokens.
  parser.block.ruler.before("table", "token_limit", (state, _startLine, endLine) => {
    if (state.tokens.length <= MAX_TOKENS) return false;
    state.line = endLine;
    return true;
  });
  return parser;
}

/**
 * @param {string} text
 * @param {{links: boolean}} options If `links` is true, http, https and mailto links can be
 *   clicked. All other links are shown as text.
 * @returns {Node}
 */
export function renderMarkdown(text, { links }) {
  if (text.length > MAX_LENGTH) return h("p", {}, text);
  const blocks = (links ? parserWithLinks : parserWithoutLinks).parse(text, {});
  const tokens = blocks.flatMap((token) => token.children ?? token);
  const isTooComplex =
    Math.max(blocks.length, tokens.length) > MAX_TOKENS ||
    tokens.some(({ level }) => level > MAX_DEPTH);
  if (isTooComplex) return h("p", {}, text);

  const fragment = document.createDocumentFragment();
  /** @type {ParentNode} */
  let parent = fragment;
  for (const token of tokens) {
    if (token.hidden) continue; // The paragraph around an item of a tight list.
    if (token.nesting === 1) parent = parent.appendChild(createContainer(token));
    else if (token.nesting === -1) parent = parent.parentNode ?? fragment;
    else parent.append(createLeaf(token));
  }
  return fragment;
}

/**
 * Creates the element for an opening token. The tag name comes from the parser, not from the text.
 * @param {Token} token
 */
function createContainer(token) {
  switch (token.type) {
    case "heading_open":
      return h("h3");
    case "ordered_list_open":
      return h("ol", { start: token.attrGet("start") });
    case "link_open": {
      const href = token.attrGet("href");
      return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" });
    }
    case "th_open":
    case "td_open": {
      const cell = h(token.tag);
      cell.style.textAlign = String(token.attrGet("style") ?? "").replace("text-align:", "");
      return cell;
    }
    default:
      return h(token.tag);
  }
}

/** @param {Token} token */
function createLeaf(token) {
  switch (token.type) {
    case "code_inline":
      return h("code", {}, token.content);
    case "code_block":
    case "fence":
      return h("pre", {}, token.content);
    case "hr":
      return h("hr");
    case "softbreak":
    case "hardbreak":
      return "\n";
    case "image":
      return `![${token.content}](${token.attrGet("src")})`;
    default:
      return token.content;
  }
}
