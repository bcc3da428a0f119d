from tests.support.judging import bench

__all__ = ["bench"]
