// What the reference must not lack.
import { ReflectionKind } from 'typedoc';

/** @import { DeclarationReflection, ProjectReflection, Reflection } from 'typedoc' */

/** @param {Reflection} name */
export const isError = ({ name }) => name.endsWith('Error');

/**
 * The comments of a name: its own, and those of its overloads or of its getter.
 * @param {DeclarationReflection} name
 */
function commentsOf(name) {
  const signatures = name.getAllSignatures();
  return signatures.length > 0
    ? signatures.map(({ comment }) => comment ?? name.comment)
    : [name.comment];
}

/** @param {DeclarationReflection} name */
const isDescribed = (name) => commentsOf(name).every((comment) => comment?.summary.length);

/** @param {DeclarationReflection} name */
const hasExample = (name) => commentsOf(name).some((comment) => comment?.getTag('@example'));

/**
 * A main name is one that a program calls, injects or imports as a module: any value but an error.
 * @param {DeclarationReflection} name
 */
export const isMain = (name) =>
  name.kindOf([ReflectionKind.Class, ReflectionKind.Function, ReflectionKind.Variable]) &&
  !isError(name);

/**
 * A line for each export or member that has no description, and each main name with no example.
 * @param {ProjectReflection} project
 */
export function gapsIn(project) {
  const names = (project.children ?? []).flatMap(({ children = [] }) => children);
  const members = names.flatMap(({ children = [] }) => children);
  return [
    ...[...names, ...members]
      .filter((name) => !isDescribed(name))
      .map((name) => `${name.getFullName()} has no description.`),
    ...names
      .filter((name) => isMain(name) && !hasExample(name))
      .map((name) => `${name.getFullName()} has no @example.`),
  ];
}
