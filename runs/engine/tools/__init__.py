from runs.engine.toolkit.tool import Tool
from runs.engine.tools.agent import Agent
from runs.engine.tools.command import RunCommand
from runs.engine.tools.http import HttpGet, HttpRequest
from runs.engine.tools.list_files import ListFiles
from runs.engine.tools.reading import ReadFile
from runs.engine.tools.replace_in_files import ReplaceInFiles
from runs.engine.tools.search import SearchFiles
from runs.engine.tools.synthesize import Synthesize
from runs.engine.tools.tree_search import TreeSearch
from runs.engine.tools.wait import Wait
from runs.engine.tools.whole_files import CopyFile, DeleteFile, MoveFile
from runs.engine.tools.writing import EditFile, WriteFile

BUILT_IN: tuple[Tool, ...] = (
    ListFiles(),
    ReadFile(),
    SearchFiles(),
    Synthesize(),
    WriteFile(),
    EditFile(),
    ReplaceInFiles(),
    MoveFile(),
    CopyFile(),
    DeleteFile(),
    RunCommand(),
    Wait(),
    Agent(),
    TreeSearch(),
    HttpGet(),
    HttpRequest(),
)
