export interface ScriptModuleOptions {
  scripts?: unknown[];
  scripting?: object;
}
