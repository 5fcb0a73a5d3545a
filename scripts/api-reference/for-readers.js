// A TypeDoc plugin that leaves out what only Nest or the compiler needs.
import {
  CommentTag,
  Converter,
  IntersectionType,
  ReferenceType,
  ReflectionKind,
  UnionType,
} from 'typedoc';
import ts from 'typescript';
import { isError, isMain } from './gaps.js';

/**
 * @import { Application, CommentDisplayPart, Context, DeclarationReflection } from 'typedoc'
 * @import { Reflection, SomeType } from 'typedoc'
 */

const CALLED_BY_NEST = ['onModuleInit', 'onApplicationShutdown', 'canActivate', 'intercept'];

/**
 * A type as it is written, but with `Options` for `WithAnyText<Options, D>` and `Duration` for
 * `AnyText<D>`. The compiler's expansion of those spells out every unit of every duration.
 * @param {Context} context
 * @param {ts.TypeNode} node
 * @returns {SomeType}
 */
function plainType(context, node) {
  /** @param {ts.TypeNode} part */
  const plain = (part) => plainType(context, part);
  if (ts.isUnionTypeNode(node)) return new UnionType(node.types.map(plain));
  if (ts.isIntersectionTypeNode(node)) return new IntersectionType(node.types.map(plain));
  if (ts.isTypeReferenceNode(node) && node.typeArguments) {
    const name = node.typeName.getText();
    if (name === 'WithAnyText') return plain(node.typeArguments[0]);
    if (name === 'AnyText') {
      return ReferenceType.createBrokenReference('Duration', context.project, undefined);
    }
  }
  return context.converter.convertType(context, node);
}

/** @param {Context} context @param {Reflection} signature @param {ts.Node} [node] */
function simplifySignature(context, signature, node) {
  if (!signature.isSignature() || !node || !ts.isFunctionLike(node)) return;
  // `D` serves only `AnyText`.
  const typeParameters = signature.typeParameters?.filter(({ name }) => name !== 'D');
  signature.typeParameters = typeParameters?.length ? typeParameters : undefined;
  if (node.type && ts.isIntersectionTypeNode(node.type)) {
    signature.type = plainType(context, node.type);
  }
  signature.parameters?.forEach((parameter, at) => {
    const written = node.parameters[at]?.type;
    if (written?.getText().includes('AnyText<')) {
      parameter.type = plainType(context, written);
    }
  });
}

/** @param {DeclarationReflection} member */
function isNoise({ kind, name, parent, inheritedFrom, signatures = [] }) {
  // A constructor is for users only if it has a comment. Nest or the package calls the others.
  if (kind === ReflectionKind.Constructor) {
    return !signatures.some(({ comment }) => comment?.summary.length);
  }
  return CALLED_BY_NEST.includes(name) || Boolean(inheritedFrom && parent && isError(parent));
}

/**
 * Whether a base type is the package's own and has no entry. Its members are listed where they are inherited.
 * @param {SomeType} base
 */
const isPrivateBase = (base) =>
  base.type === 'reference' && base.package === 'nestjs-interlock' && !base.reflection;

/** @param {Context} context */
function tidy({ project }) {
  // The main entry point repeats what each feature's page has.
  for (const repeat of project.getReflectionsByKind(ReflectionKind.Reference)) {
    project.removeReflection(repeat);
  }
  for (const page of project.children ?? []) {
    const names = page.children ?? [];
    for (const member of names.flatMap(({ children = [] }) => children).filter(isNoise)) {
      project.removeReflection(member);
    }
    for (const { comment } of names.filter(isError)) {
      comment?.blockTags.push(new CommentTag('@group', [{ kind: 'text', text: 'Errors' }]));
    }
    for (const name of names) {
      const bases = name.extendedTypes?.filter((base) => !isPrivateBase(base));
      name.extendedTypes = bases?.length ? bases : undefined;
    }
    // The first paragraph of a page is its row in the index.
    const types = names.filter((name) => !isMain(name) && !isError(name));
    page.comment?.summary.push(
      ...linksTo(names.filter(isMain), ''),
      ...linksTo(names.filter(isError), 'Errors: '),
      ...linksTo(types, 'Types: '),
    );
  }
}

/** @param {Reflection[]} targets @param {string} label @returns {CommentDisplayPart[]} */
const linksTo = (targets, label) =>
  targets.flatMap((target, at) => [
    { kind: 'text', text: at === 0 ? `<br>${label}` : ', ' },
    { kind: 'inline-tag', tag: '@linkcode', text: target.name, target },
  ]);

/** @param {Application} app */
export function forReaders(app) {
  app.converter.on(Converter.EVENT_CREATE_SIGNATURE, simplifySignature);
  app.converter.on(Converter.EVENT_RESOLVE_BEGIN, tidy);
}
