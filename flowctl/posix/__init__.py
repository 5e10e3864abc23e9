"""What both sides need of the operating system: sockets, process trees and locks."""
