import sys

from graft_worker import keeper


def main(box: str) -> None:
    control = keeper.connect(box)
    keeper.leave_a_keeper(control)

    from graft_worker.parent import serve

    serve(box, control)


main(sys.argv[1])
