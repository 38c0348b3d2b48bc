"""The tools of a plugin that tests install."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import trio

from callboard_actors.protocol.tools import ToolResult
from callboard_actors.tools.tool import current_call, tool

SHELL = "sleep 600 & echo $! > started; wait"
crowd = threading.Barrier(60)


def here():
    call = current_call()
    return {"pid": os.getpid(), "cwd": Path.cwd(), "workspace": call.workspace, "key": call.key}


def announce(name="started"):
    Path(name).write_text(str(os.getpid()))


@tool
def plain(count: int = 1):
    return here()


@tool
async def on_asyncio():
    await asyncio.sleep(0)
    return here()


@tool(loop="trio")
async def on_trio():
    await trio.sleep(0)
    return here()


@tool
def wrapped():
    return on_asyncio()


@tool
async def trio_on_asyncio():
    await trio.sleep(0.001)


@tool(loop="trio")
async def asyncio_on_trio():
    await asyncio.sleep(0.001)


@tool
def exits():
    sys.exit(3)


@tool
async def exits_on_asyncio():
    sys.exit(3)


@tool(loop="trio")
async def exits_on_trio():
    sys.exit(3)


@tool
async def cancels_itself():
    raise asyncio.CancelledError


@tool
def uncarriable():
    return {"rows": [1, threading.Lock()]}


@tool
def worded():
    return ToolResult(value=[1], text="one row")


@tool
def meet():
    return crowd.wait(60)


@tool
def spin():
    announce()
    while True:
        pass


@tool
async def spin_on_asyncio():
    announce()
    while True:
        pass


@tool(loop="trio")
async def spin_on_trio():
    announce()
    while True:
        pass


@tool
def stubborn():
    while True:
        with suppress(BaseException):
            announce()
            while True:
                time.sleep(0.01)


@tool
def importer():
    from . import slow_library

    while slow_library.WHOLE:
        pass


@tool
def neighbour():
    announce("waiting")
    while not Path("go").exists():
        time.sleep(0.01)
    return os.getpid()


@tool
def shell():
    subprocess.run(SHELL, shell=True)
    Path("went_on").touch()


@tool
async def shell_on_asyncio():
    await (await asyncio.create_subprocess_shell(SHELL)).wait()


@tool(loop="trio")
async def shell_on_trio():
    await trio.run_process(SHELL, shell=True)


@tool
async def shell_that_left():
    subprocess.run("sleep 600 & echo $! > started", shell=True, preexec_fn=os.setsid)
    await asyncio.Event().wait()


@tool
def variables(inherit: bool):
    env = dict(os.environ) if inherit else None
    return subprocess.check_output('echo "$LAB_Api_Key,$LAB_NAME"', shell=True, text=True, env=env)


@tool
def shell_by_system():
    os.system(SHELL)
    Path("went_on").touch()


@tool
def shell_in_a_thread():
    thread = threading.Thread(target=os.system, args=[SHELL])
    thread.start()
    thread.join()


pool = ThreadPoolExecutor(1)


@tool
def warm_pool():
    return pool.submit(os.system, "exit 3").result()


@tool
def shell_in_a_pool():
    pool.submit(os.system, SHELL).result()


@tool
def shell_in_a_worker():
    worker = multiprocessing.get_context("fork").Process(target=os.system, args=[SHELL])
    worker.start()
    worker.join()
