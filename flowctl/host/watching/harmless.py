"""All that a top level may use and still be shared. Whatever is not here is unknown.

Harmless means that it gives the same result in every fork of a host, and that a fork inherits all
of its effect. An entry is `module`, with its submodules, or `module: name ...`, where a class
stands for all of its methods.
"""

from __future__ import annotations


class Listing:
    """A set of modules, and of names in modules."""

    def __init__(self, text: str) -> None:
        self._modules: set[str] = set()
        self._names: dict[str, set[str]] = {}
        for line in text.splitlines():
            module, colon, names = line.strip().partition(":")
            if colon:
                self._names.setdefault(module, set()).update(names.split())
            else:
                self._modules.update(module.split())

    def has(self, module: str, name: str) -> bool:
        return _within(module, self._modules) or _within(name, self._names.get(module, set()))

    def has_class(self, module: str, name: str) -> bool:
        """Whether it has the class, or some of its methods."""
        some = self._names.get(module, ())
        return self.has(module, name) or any(each.startswith(f"{name}.") for each in some)


def _within(dotted: str, listed: set[str]) -> bool:
    dotted = str(dotted)  # a compiled class's `__module__` can be anything
    while dotted and dotted not in listed:
        dotted = dotted.rpartition(".")[0]
    return bool(dotted)


# Python code that reaches the outside world only by calls that the hooks see. Each of those calls
# is judged for itself, so `os.path.join` passes and `os.path.exists` does not.
TRANSPARENT = Listing(
    """
    flowctl airflow
    __future__ _collections_abc _compat_pickle _weakrefset abc ast base64 bisect calendar codecs
    collections configparser contextlib copy copyreg csv dataclasses datetime decimal encodings
    enum fnmatch fractions functools genericpath hashlib heapq ipaddress json keyword numbers
    pathlib posixpath pprint re reprlib shlex string textwrap tomllib types typing urllib.parse uuid
    attr attrs croniter dateutil deprecated jinja2 jsonschema kubernetes.client.models markupsafe
    more_itertools packaging pendulum referencing six slugify typing_extensions yaml
    pathlib_abc upath
    fsspec.utils: stringify_path
    os: _Environ.__getitem__ _Environ.__setitem__ _Environ.__delitem__ _Environ.setdefault
    os: _createenviron getenv fsencode fsdecode PathLike
    weakref: WeakKeyDictionary WeakValueDictionary KeyedRef
    logging: getLogger getLevelName basicConfig debug info warning warn error exception critical log
    logging: Logger.debug Logger.info Logger.warning Logger.warn Logger.error Logger.exception
    logging: Logger.critical Logger.log Logger.setLevel Logger.getChild Logger.getEffectiveLevel
    logging: Logger.isEnabledFor Manager.disable Manager._clear_cache
    logging: _checkLevel _acquireLock _releaseLock
    inspect: isclass isfunction ismethod isroutine isbuiltin ismodule ismethoddescriptor isabstract
    inspect: Signature Parameter BoundArguments _ParameterKind cleandoc formatannotation
    threading: RLock
    """
)

# Python code whose use of the outside world does not reach its caller, or is recorded another way.
SELF_CONTAINED = Listing(
    """
    flowctl.host.watching.recording flowctl.host.runner_link flowctl.compat.importer
    _strptime dateutil.tz pendulum.tz pytz warnings zoneinfo
    flowctl.host.files.loading: load
    flowctl.posix.streams: _WholeWriter
    flowctl.authoring.datetimes.dates: days_ago
    flowctl.authoring.providers: installed declared
    importlib._bootstrap: _find_and_load _handle_fromlist _lock_unlock_module ModuleSpec
    importlib._bootstrap: _gcd_import
    importlib._bootstrap_external: _NamespacePath
    logging: Logger._log Manager.getLogger
    inspect: signature getfullargspec getdoc unwrap get_annotations
    inspect: iscoroutinefunction isgeneratorfunction isasyncgenfunction
    kubernetes.client.configuration: Configuration
    """
)

# These follow symbolic links, so the path that they are given is recorded.
LINK_FOLLOWERS = Listing(
    """
    posixpath: realpath
    pathlib: Path.resolve
    pathlib._local: Path.resolve
    """
)

# It reads the clock, but what it returns holds until that day ends in its zone.
TODAY = Listing("pendulum: today")

# Compiled functions and classes. None of them gets hold of a function that it was not given.
COMPILED = Listing(
    """
    _abc _bisect _blake2 _codecs _collections _csv _decimal _functools _hashlib _heapq _io _json
    _md5 _sha1 _sha2 _sha256 _sha3 _sha512 _sre _stat _string _struct _typing _warnings _zoneinfo
    binascii cmath collections decimal functools io itertools math re typing unicodedata zlib
    zoneinfo _pendulum pendulum._pendulum markupsafe yaml._yaml
    builtins: __build_class__ abs all any ascii bin callable chr divmod format hasattr hex
    builtins: isinstance issubclass iter len max min next oct ord pow print repr round setattr
    builtins: sorted sum bool bytearray bytes classmethod complex dict enumerate filter float
    builtins: frozenset int list map memoryview object property range reversed set slice
    builtins: staticmethod str super tuple type zip NoneType NotImplementedType ellipsis
    builtins: dict_items dict_keys dict_values generator mappingproxy BaseException
    types: GenericAlias SimpleNamespace UnionType
    operator: itemgetter
    _operator: add and_ concat contains eq floordiv ge getitem gt iadd index is_ is_not le lshift lt
    _operator: mod mul ne neg not_ or_ pow rshift setitem sub truediv truth xor
    datetime: time timedelta timezone tzinfo IsoCalendarDate
    datetime: date.year date.month date.day date.min date.max date.resolution date.ctime
    datetime: date.fromisocalendar date.fromisoformat date.fromordinal date.fromtimestamp
    datetime: date.isocalendar date.isoformat date.isoweekday date.replace date.strftime
    datetime: date.timetuple date.toordinal date.weekday
    datetime: datetime.hour datetime.minute datetime.second datetime.microsecond datetime.fold
    datetime: datetime.tzinfo datetime.min datetime.max datetime.resolution datetime.astimezone
    datetime: datetime.combine datetime.ctime datetime.date datetime.dst datetime.fromisoformat
    datetime: datetime.fromtimestamp datetime.isoformat datetime.replace datetime.strptime
    datetime: datetime.time datetime.timestamp datetime.timetuple datetime.timetz datetime.tzname
    datetime: datetime.utcfromtimestamp datetime.utcoffset datetime.utctimetuple
    posix: fspath getcwd getuid putenv unsetenv _path_normpath _path_splitroot_ex
    sys: exit intern version_info
    time: mktime strptime struct_time
    """
)

# Harmless as the transparent code uses them. In other hands they could get hold of anything.
FOR_LIBRARIES = Listing(
    """
    _ast _contextvars _operator _weakref msgspec rpds
    builtins: __import__ compile delattr dir eval exec getattr globals hash id locals vars code
    importlib: import_module
    pkgutil: resolve_name
    dateutil.tz.tz: tzfile.__init__ tzical.__init__
    weakref: ReferenceType
    _thread: RLock lock allocate_lock get_ident
    sys: _getframe _getframemodulename exc_info exception getfilesystemencoding getrecursionlimit
    """
)

# Attributes with two underscores that lead to nothing but the object's own data and methods.
SPECIAL_ATTRIBUTES = frozenset(
    """
    __annotations__ __call__ __class__ __contains__ __doc__ __enter__ __eq__ __exit__
    __file__ __getitem__ __init__ __init_subclass__ __iter__ __len__ __members__ __module__ __name__
    __new__ __post_init__ __qualname__ __repr__ __rshift__ __lshift__ __setattr__ __setitem__
    __str__ __version__ __wrapped__
    """.split()  # noqa: SIM905
)

# Python's audit events that stay within the process. A lost profile hook is noticed at the end.
EVENTS = frozenset(
    """
    builtins.id code.__new__ compile function.__new__ object.__delattr__ object.__getattr__
    object.__setattr__ sys._getframe sys._getframemodulename sys.setprofile
    """.split()  # noqa: SIM905
)
