"""One task of a job that starts as MPI does: each tells the others where it is, through Slurm's PMI-2."""

import ctypes
import socket
import sys

pmi = ctypes.CDLL("libpmi2.so.0")


def call(function, *arguments):
    if error := getattr(pmi, f"PMI2_{function}")(*arguments):
        sys.exit(f"PMI2_{function} failed with {error}")


def main():
    spawned, size, rank, application, length = (ctypes.c_int() for _ in range(5))
    call("Init", *map(ctypes.byref, (spawned, size, rank, application)))
    call("KVS_Put", f"host-{rank.value}".encode(), socket.gethostname().encode())
    call("KVS_Fence")
    key, value = f"host-{(rank.value + 1) % size.value}".encode(), ctypes.create_string_buffer(256)
    call("KVS_Get", None, -1, key, value, len(value), ctypes.byref(length))
    call("Finalize")
    print(value.value.decode())  # the next task's host


if __name__ == "__main__":
    main()
