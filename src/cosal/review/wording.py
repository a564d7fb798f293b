"""Put errors into words that the page can show."""

import errno

IN_THE_WAY = "a file is in the way: move it, and try again"
CAUSES = {
    errno.EEXIST: IN_THE_WAY,
    errno.ENOTDIR: IN_THE_WAY,
    errno.EISDIR: "a folder is in the way: move it, and try again",
}


def plain_words(error: Exception) -> str:
    if not (isinstance(error, OSError) and error.errno and error.strerror):
        return str(error)
    place, cause = error.filename2 or error.filename, CAUSES.get(error.errno, error.strerror)
    return f"{place}: {cause}" if place else cause
